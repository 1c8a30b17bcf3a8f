core_sources += files(
  'backlog.c',
  'counting.c',
  'culprit.c',
  'draft.c',
  'inspection.c',
  'perf.c',
  'ptrace.c',
  'samples.c',
  'sockets.c',
  'thread.c',
  'tiebreak.c',
  'verdict.c',
)
