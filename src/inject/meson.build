core_sources += files(
  'copy.c',
  'coverage.c',
  'frames.c',
  'rewrite.c',
)
