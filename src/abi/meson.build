# These are built twice: into perfguard, and into its agent.
abi_sources = files(
  'preload.c',
  'seccomp.c',
)
core_sources += abi_sources
