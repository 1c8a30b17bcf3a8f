# Each page's prose is here. The generator adds what --help says, from the same tables.
manual_generator = executable('generate',
  files('generator/main.c', 'generator/outline.c', 'generator/scdoc.c', 'generator/shells.c'),
  objects: perfguard.extract_objects(command_sources),
  dependencies: core,
)

pages = [
  'perfguard',
  'perfguard-attach',
  'perfguard-audit',
  'perfguard-audit-events',
  'perfguard-detect',
  'perfguard-detect-collect',
  'perfguard-detect-eval',
  'perfguard-detect-returns',
  'perfguard-detect-score',
  'perfguard-detect-train',
  'perfguard-detect-watch',
  'perfguard-diff',
  'perfguard-doctor',
  'perfguard-explain',
  'perfguard-inject',
  'perfguard-learn',
  'perfguard-record',
  'perfguard-refine',
  'perfguard-report',
  'perfguard-run',
  'perfguard-show',
  'perfguard-stat',
  'perfguard-top',
]

scdoc = find_program('scdoc', required: false)
if scdoc.found()
  render = find_program('render')
  doc_folder = get_option('prefix') / get_option('datadir') / 'doc/perfguard/docs'
  foreach page : pages
    custom_target(
      input: page + '.1.scd',
      output: page + '.1',
      command: [render, manual_generator, scdoc, doc_folder, '@INPUT@', '@OUTPUT@'],
      install: true,
      install_dir: get_option('mandir') / 'man1',
      install_tag: 'man',
    )
  endforeach
else
  warning('scdoc is not installed, so the man pages will not be built')
endif
