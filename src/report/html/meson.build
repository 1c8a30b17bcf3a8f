core_sources += files(
  'document.c',
  'histogram.c',
  'html.c',
  'incidents.c',
  'page.c',
  'profile.c',
  'recording.c',
)

# Scripts share one scope, and each may use those before it.
assets = {
  'page_style': ['vendor/uplot/uPlot.min.css', 'page/page.css', 'page/plots.css'],
  'page_licence': ['vendor/uplot/LICENSE'],
  'page_script': [
    'vendor/uplot/uPlot.iife.min.js', 'page/words.js', 'page/elements.js', 'page/plots.js',
    'page/flame.js', 'page/timeline.js', 'page/detail.js', 'page/incidents.js',
    'page/recordings.js', 'page/profiles.js', 'page/diffs.js', 'page/audits.js',
    'page/detector.js', 'page/main.js',
  ],
}

foreach name, inputs : assets
  core_sources += custom_target(input: inputs, output: name + '.c', capture: true,
    command: [find_program('embed'), name, '@INPUT@'])
endforeach
