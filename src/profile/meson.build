core_sources += files(
  'landmark.c',
  'latencies.c',
  'profile.c',
  'read.c',
  'write.c',
)
