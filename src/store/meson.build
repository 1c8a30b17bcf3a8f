core_sources += files(
  'anomalies.c',
  'claim.c',
  'database.c',
  'evidence.c',
  'incident.c',
  'latest.c',
  'reader.c',
  'recording.c',
  'recordings.c',
  'schema.c',
  'skim.c',
  'writer.c',
)
