// The tables of a store. docs/formats.md describes them.
#pragma once

#define STORE_APPLICATION_ID 0x70677264 // "pgrd"

// The version that brought each table. docs/formats.md says what a new one must do.
enum store_version {
	STORE_WITH_INCIDENTS = 1, // And runs and latencies.
	STORE_WITH_RECORDINGS = 2,
	STORE_WITH_THRESHOLDS = 2,
	STORE_WITH_ANOMALIES = 2,
	STORE_VERSION = 2,
};

// The SQL that leads from each version to the next. No step changes a table of an earlier version,
// so a writer that is already running carries on.
extern const char *const schema_steps[STORE_VERSION];
