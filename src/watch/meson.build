core_sources += files(
  'attached.c',
  'budget.c',
  'recorder.c',
  'session.c',
  'supervisor.c',
  'suspect.c',
  'watchdog.c',
)
