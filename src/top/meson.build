core_sources += files(
  'layout.c',
  'scene.c',
  'screen.c',
  'sheet.c',
  'uplink.c',
)
