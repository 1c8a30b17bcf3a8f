core_sources += files(
  'boot.S',
  'code.c',
  'frame.c',
  'kernels.S',
  'site.c',
  'stub.c',
  'tracee.c',
  'trampoline.c',
)
arch_libraries = [cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h')]

arch_agent_sources = files('wait_return.S')
# Hooks run between a caller and its callee, where vector registers hold arguments.
arch_agent_args = ['-mgeneral-regs-only', '-mno-red-zone']
