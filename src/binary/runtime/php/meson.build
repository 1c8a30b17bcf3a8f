core_sources += files(
  'php.c',
)
