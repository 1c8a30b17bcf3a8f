core_sources += files(
  'diagnosis.c',
  'facts.c',
  'figure.c',
  'hybrid.c',
  'lines.c',
  'print.c',
  'remarks.c',
  'row.c',
  'row_separated.c',
  'row_text.c',
  'saved.c',
  'verdict.c',
)
