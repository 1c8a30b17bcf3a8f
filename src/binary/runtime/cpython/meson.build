core_sources += files(
  'cpython.c',
  'layout.c',
  'objects.c',
)
