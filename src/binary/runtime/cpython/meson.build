core_sources += files(
  'cpython.c',
)
