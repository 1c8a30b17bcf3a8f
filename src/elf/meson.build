core_sources += files(
  'functions.c',
  'image.c',
  'runtime.c',
  'symtab.c',
)
