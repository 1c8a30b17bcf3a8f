core_sources += files(
  'calls.c',
  'layout.c',
  'php.c',
)
