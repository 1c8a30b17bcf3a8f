# A Valgrind tool is a static executable with no libc, at an address that Valgrind chooses.
valgrind = dependency('valgrind', required: false)
if not valgrind.found() or valgrind.get_variable('platform') != 'amd64-linux'
  warning('--simulate will not work: it needs Valgrind for x86-64')
  subdir_done()
endif

valgrind_folder = valgrind.get_variable('libdir') / 'valgrind'
valgrind_libraries = [
  cc.find_library('coregrind-amd64-linux', dirs: valgrind_folder),
  cc.find_library('vex-amd64-linux', dirs: valgrind_folder),
  cc.find_library('gcc-sup-amd64-linux', dirs: valgrind_folder, required: false),
]

executable('perfguard-sim-amd64-linux',
  'caches.c', 'instrument.c', 'main.c', 'pmu.c', 'report.c', 'x86.c',
  include_directories: includes,
  dependencies: valgrind_libraries,
  c_args: ['-isystem', valgrind.get_variable('includedir'),
    '-DVGA_amd64', '-DVGO_linux', '-DVGP_amd64_linux', '-DVGPV_amd64_linux_vanilla',
    '-fno-stack-protector', '-fno-strict-aliasing', '-fno-builtin', '-fno-pie', '-U_FORTIFY_SOURCE'],
  link_args: ['-static', '-nodefaultlibs', '-nostartfiles', '-Wl,-u,_start', '-lgcc',
    '-Wl,-Ttext-segment=' + valgrind.get_variable('valt_load_address'),
    '-Wl,--wrap=vgPlain_di_notify_mmap'],
  override_options: ['optimization=2', 'b_sanitize=none', 'b_coverage=false'],
  install: true,
  install_dir: home / 'sim',
)
