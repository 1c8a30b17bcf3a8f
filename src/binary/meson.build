core_sources += files(
  'elf/functions.c',
  'elf/image.c',
  'elf/symtab.c',
  'elf/system.c',
  'maps.c',
  'patch/plan.c',
  'patch/sites.c',
  'unwind/cfi.c',
  'unwind/space.c',
  'unwind/unwind.c',
)
