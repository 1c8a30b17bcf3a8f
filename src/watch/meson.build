core_sources += files(
  'budget.c',
  'recorder.c',
  'session.c',
  'supervisor.c',
  'suspect.c',
  'watchdog.c',
)
