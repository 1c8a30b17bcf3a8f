core_sources += files(
  'endpoint.c',
  'hook.c',
  'metrics.c',
  'monitor.c',
  'seat.c',
  'snapshot.c',
  'vitals.c',
)
