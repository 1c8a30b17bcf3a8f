core_sources += files(
  'code.c',
  'hotspot.c',
  'layout.c',
  'method.c',
  'object.c',
  'step.c',
  'threads.c',
  'vm.c',
  'wait.c',
)
