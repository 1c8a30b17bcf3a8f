core_sources += files(
  'exchange.c',
  'family.c',
  'guards.c',
  'mapped.c',
  'namespace.c',
  'program.c',
  'strays.c',
  'tally.c',
  'ticks.c',
)
