includes = include_directories('.')

list = ['sh', '-c']
core_sources = files(run_command(list, 'find * -name "*.[cS]" ! -path "cli/*" ! -path "agent/*" ! -path "arch/arm64/*" | sort', check: true).stdout().split())
cli_sources = files(run_command(list, 'ls cli/*.c', check: true).stdout().split())
agent_sources = files(run_command(list, 'find agent -name "*.[cS]" | sort', check: true).stdout().split())

if import('fs').exists('html/meson.build')
  subdir('html')
  core_sources += page_sources
endif

libraries = [
  dependency('jansson'),
  dependency('libdw', version: '>=0.188'),
  dependency('libelf'),
  dependency('libmicrohttpd').partial_dependency(compile_args: true), # Loaded when asked for.
  dependency('libzstd'),
  dependency('ncursesw'),
  dependency('sqlite3', version: '>=3.35'),
  dependency('threads'),
  dependency('zlib'),
  cc.find_library('Zydis', has_headers: 'Zydis/Zydis.h'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  cc.find_library('pfm', has_headers: 'perfmon/pfmlib.h'),
  cc.find_library('svm', has_headers: 'libsvm/svm.h'),
  cc.find_library('m'),
]

core = declare_dependency(
  link_with: static_library('core', core_sources, dependencies: libraries),
  include_directories: includes,
  dependencies: libraries,
)
