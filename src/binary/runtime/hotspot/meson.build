core_sources += files(
  'hotspot.c',
)
