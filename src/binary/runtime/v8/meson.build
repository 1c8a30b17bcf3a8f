core_sources += files(
  'builtins.c',
  'code.c',
  'functions.c',
  'heap.c',
  'layout.c',
  'lines.c',
  'maglev.c',
  'v8.c',
)
