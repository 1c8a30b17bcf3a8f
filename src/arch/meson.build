core_sources += files(
  'x86_64/boot.S',
  'x86_64/code.c',
  'x86_64/frame.c',
  'x86_64/kernels.S',
  'x86_64/site.c',
  'x86_64/stub.c',
  'x86_64/tracee.c',
  'x86_64/trampoline.c',
)
