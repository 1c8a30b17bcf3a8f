project('perfguard', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPERFGUARD_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  '-Wno-format-nonliteral', '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  language: 'c',
)

# Not libdir, which may be lib64 or multiarch: hardened services may run code only from /usr/lib,
# and injected programs remember this path.
home = 'lib/perfguard'

subdir('src')

# Here rather than in src/, so that the two stand side by side at the top of the build folder.
perfguard = executable('perfguard', cli_sources, dependencies: core, install: true, install_dir: home)
shared_module('perfguard-agent', agent_sources,
  include_directories: includes,
  # Hooks may not call libc. The last flag keeps the compiler from turning loops into calls of memset.
  c_args: arch_agent_args + ['-fomit-frame-pointer', '-fno-stack-protector', '-U_FORTIFY_SOURCE']
    + cc.get_supported_arguments('-fno-tree-loop-distribute-patterns'),
  link_args: ['-Wl,-z,now', '-Wl,-z,initfirst', '-Wl,-z,nodelete', '-Wl,--no-undefined'],
  gnu_symbol_visibility: 'hidden',
  override_options: ['optimization=2', 'b_sanitize=none'],
  install: true,
  install_dir: home,
)

subdir('sim')
subdir('man')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
