core_sources += files(
  'target.c',
  'timeout.c',
  'tracee.c',
  'transfer.c',
)
