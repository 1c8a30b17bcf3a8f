core_sources += files(
  'frames.c',
  'names.c',
  'objects.c',
  'ruby.c',
  'threads.c',
)
