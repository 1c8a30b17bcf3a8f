core_sources += files(
  'cfi.c',
  'space.c',
  'unwind.c',
)
