cmocka = dependency('cmocka')

# Never run: the tests only read them.
specimen_options = ['b_sanitize=none']
specimen = shared_module('specimen', 'fixtures/patching/specimen.S',
  link_args: ['-nostdlib', '-s', '-Wl,-z,noseparate-code', '-Wl,-z,norelro'],
  override_options: specimen_options,
)
fixed_specimen = executable('fixed-specimen', 'fixtures/patching/fixed_specimen.S',
  link_args: ['-no-pie', '-rdynamic', '-Wl,--no-as-needed'],
  override_options: specimen_options,
)
callers = shared_module('callers', 'fixtures/learning/callers.S',
  # As in fixtures/formats/trace-1.txt.
  link_args: ['-nostdlib', '-Wl,--build-id=0xca11e125', '-Wl,-Ttext=0x1000'],
  override_options: specimen_options,
)
paths = [
  '-DCALLERS="@0@"'.format(callers.full_path()),
  '-DSPECIMEN="@0@"'.format(specimen.full_path()),
  '-DFIXED_SPECIMEN="@0@"'.format(fixed_specimen.full_path()),
  '-DSAMPLE_PROFILE="@0@"'.format(meson.current_source_dir() / 'fuzz/seeds/profile/sample.json'),
]

unit_tests = [
  'alert',
  'audit',
  'budget',
  'cause',
  'cluster',
  'containers',
  'coverage',
  'csv',
  'culprit',
  'cutter',
  'decode',
  'diagnosis',
  'election',
  'entry',
  'events',
  'filter',
  'functions',
  'groups',
  'loops',
  'maps',
  'pacing',
  'profile',
  'readings',
  'recurrence',
  'relocation',
  'request',
  'resolver',
  'return_rule',
  'roc',
  'selection',
  'sites',
  'sockets',
  'store',
  'stub',
  'text',
  'thread',
  'time_range',
  'timing',
  'trust',
  'types',
  'unit_kinds',
  'unwind',
  'work',
]
more_sources = {
  'cutter': ['unit/script.c'],
  'loops': ['unit/script.c'],
  'relocation': ['unit/machine.S', 'unit/random_entry.c'],
  'types': ['unit/script.c'],
}

foreach name : unit_tests
  executable('test_' + name, 'unit/test_' + name + '.c', more_sources.get(name, []),
    c_args: paths,
    dependencies: [core, cmocka],
  )
endforeach

executable('read_stacks', 'fixtures/runtimes/read_stacks.c', dependencies: core)

fuzz_targets = [
  'elf',
  'events',
  'evidence',
  'inject',
  'model',
  'page',
  'perf_data',
  'perf_stat',
  'profile',
  'request',
  'runs',
  'samples',
  'snapshot',
  'time_range',
  'trace',
  'trace_file',
  'trust',
]

if get_option('fuzzers')
  fuzz_args = ['-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all']
  fuzzed_core = static_library('fuzzed-core', core_sources,
    c_args: fuzz_args,
    include_directories: includes,
    dependencies: libraries,
  )
  foreach name : fuzz_targets
    executable('fuzz_' + name, 'fuzz/fuzz_' + name + '.c',
      c_args: fuzz_args + paths,
      link_args: '-fsanitize=fuzzer',
      link_with: fuzzed_core,
      include_directories: includes,
      dependencies: libraries,
    )
  endforeach
endif
