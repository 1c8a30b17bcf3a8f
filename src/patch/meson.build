core_sources += files(
  'plan.c',
  'survey.c',
)
