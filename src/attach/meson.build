core_sources += files(
  'attach.c',
  'brood.c',
  'errand.c',
  'filter.c',
  'incarnation.c',
  'jumps.c',
  'loan.c',
  'party.c',
  'sleepers.c',
  'target.c',
  'tracee.c',
  'transfer.c',
)
