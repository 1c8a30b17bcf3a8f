core_sources += files(
  'target.c',
  'tracee.c',
  'transfer.c',
)
