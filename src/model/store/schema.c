#include "model/store/schema.h"

// Each leads from one version to the next.
static const char *const steps[STORE_VERSION] = {
	"CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, started_ns INTEGER NOT NULL,"
	" host TEXT NOT NULL, program TEXT NOT NULL, program_id TEXT NOT NULL,"
	" unstored INTEGER NOT NULL DEFAULT 0, expired INTEGER NOT NULL DEFAULT 0);"
	"CREATE TABLE incidents (id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL,"
	" time_ns INTEGER NOT NULL, pid INTEGER NOT NULL, tid INTEGER NOT NULL, type TEXT,"
	" elapsed_ns INTEGER NOT NULL, threshold_ns INTEGER NOT NULL, finished INTEGER NOT NULL,"
	" cause TEXT NOT NULL, blocked_in TEXT, culprit TEXT, evidence TEXT NOT NULL);"
	"CREATE TABLE latencies (run INTEGER NOT NULL, type TEXT NOT NULL,"
	" from_ns INTEGER NOT NULL, to_ns INTEGER NOT NULL, count INTEGER NOT NULL,"
	" PRIMARY KEY (run, type, from_ns)) WITHOUT ROWID;",

	"CREATE TABLE recordings (id INTEGER PRIMARY KEY AUTOINCREMENT, time_ns INTEGER NOT NULL,"
	" command TEXT NOT NULL, event TEXT NOT NULL, source TEXT NOT NULL, trust TEXT,"
	" precision INTEGER NOT NULL, skid TEXT, period INTEGER NOT NULL,"
	" frequency_hz INTEGER NOT NULL, covers_kernel INTEGER NOT NULL, elapsed_ns INTEGER,"
	" finished INTEGER, samples INTEGER, weight INTEGER, lost INTEGER, throttles INTEGER,"
	" cut_stacks INTEGER, bytes INTEGER NOT NULL DEFAULT 0);"
	"CREATE TABLE recorded_modules (recording INTEGER, number INTEGER, path TEXT NOT NULL,"
	" id TEXT NOT NULL, PRIMARY KEY (recording, number)) WITHOUT ROWID;"
	"CREATE TABLE recorded_functions (recording INTEGER, number INTEGER,"
	" module INTEGER NOT NULL, start INTEGER NOT NULL, size INTEGER NOT NULL,"
	" self_samples INTEGER NOT NULL, self_weight INTEGER NOT NULL,"
	" total_samples INTEGER NOT NULL, total_weight INTEGER NOT NULL,"
	" name TEXT, PRIMARY KEY (recording, number)) WITHOUT ROWID;"
	"CREATE TABLE recorded_calls (recording INTEGER, number INTEGER, parent INTEGER NOT NULL,"
	" function INTEGER NOT NULL, samples INTEGER NOT NULL, weight INTEGER NOT NULL,"
	" PRIMARY KEY (recording, number)) WITHOUT ROWID;"
	"CREATE TABLE recorded_instructions (recording INTEGER, function INTEGER, address INTEGER,"
	" samples INTEGER NOT NULL, weight INTEGER NOT NULL,"
	" PRIMARY KEY (recording, function, address)) WITHOUT ROWID;"
	"CREATE TABLE thresholds (run INTEGER NOT NULL, type TEXT NOT NULL,"
	" threshold_ns INTEGER NOT NULL, PRIMARY KEY (run, type)) WITHOUT ROWID;"
	"CREATE TABLE anomalies (id INTEGER PRIMARY KEY AUTOINCREMENT, finding TEXT NOT NULL);",
};

bool schema_upgrade(struct store *store, int64_t version)
{
	if (version == STORE_VERSION)
		return true;
	for (version = MAX(version, 0); version < STORE_VERSION; version++)
		if (!database_execute(store, steps[version]))
			return false;
	AUTO_FREE char *stamp = xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d",
					  STORE_APPLICATION_ID, STORE_VERSION);
	return database_execute(store, stamp);
}
