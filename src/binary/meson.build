core_sources += files(
  'elf/functions.c',
  'elf/image.c',
  'elf/symtab.c',
  'elf/system.c',
  'maps.c',
  'patch/plan.c',
  'patch/sites.c',
  'runtime/merge.c',
  'runtime/peek.c',
  'runtime/perf_map.c',
  'runtime/reader.c',
  'runtime/runtime.c',
  'unwind/cfi.c',
  'unwind/space.c',
  'unwind/unwind.c',
)

foreach name : ['cpython', 'hotspot', 'php', 'ruby', 'v8']
  subdir('runtime' / name)
endforeach
