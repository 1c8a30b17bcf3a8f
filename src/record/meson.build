core_sources += files(
  'aggregate.c',
  'kernel.c',
  'perf_data.c',
  'perf_file.c',
  'perf_header.c',
  'perf_order.c',
  'processes.c',
  'session.c',
  'stacker.c',
)
