core_sources += files(
  'ruby.c',
)
