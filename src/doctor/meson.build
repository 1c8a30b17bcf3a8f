core_sources += files(
  'doctor.c',
  'events.c',
  'process.c',
)
