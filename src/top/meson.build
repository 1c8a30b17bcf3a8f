core_sources += files(
  'feed.c',
  'layout.c',
  'scene.c',
  'screen.c',
  'sheet.c',
)
