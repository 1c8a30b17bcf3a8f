includes = include_directories('.')

core_sources = []
subdir('base')
subdir('arch')
subdir('abi')
subdir('agent')
subdir('binary')
subdir('pmu')
subdir('model')
subdir('guard')
subdir('counters')
subdir('report')
subdir('cli')

cc.check_header('perfmon/pfmlib.h', required: true) # The library is loaded when a name needs it.
libraries = arch_libraries + [
  dependency('jansson'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('libmicrohttpd').partial_dependency(compile_args: true), # Loaded when asked for.
  dependency('libzstd'),
  dependency('ncursesw'),
  dependency('sqlite3', version: '>=3.35'), # For an upsert that names no column.
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  cc.find_library('svm', has_headers: 'libsvm/svm.h'),
  cc.find_library('m'),
]

core = declare_dependency(
  link_with: static_library('core', core_sources, dependencies: libraries),
  include_directories: includes,
  dependencies: libraries,
)
