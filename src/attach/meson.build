core_sources += files(
  'brood.c',
  'errand.c',
  'filter.c',
  'incarnation.c',
  'jumps.c',
  'loan.c',
  'party.c',
  'selection.c',
  'sleepers.c',
  'steps.c',
)
