core_sources += files(
  'aggregate.c',
  'kallsyms.c',
  'perf_data.c',
  'perf_file.c',
  'perf_header.c',
  'perf_order.c',
  'processes.c',
  'run.c',
  'stacker.c',
)
