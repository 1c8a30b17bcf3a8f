core_sources += files(
  'exchange.c',
  'family.c',
  'guards.c',
  'listener.c',
  'mapped.c',
  'namespace.c',
  'program.c',
  'strays.c',
  'tally.c',
  'ticks.c',
)
