// A store's SQLite connection, and the helpers that its reader and writer share.
#pragma once
#include "base/error.h"

#include <sqlite3.h>

#define STORE_VERSION 2
#define FIRST_VERSION_WITH_RECORDINGS 2
#define FIRST_VERSION_WITH_THRESHOLDS 2
#define STORE_APPLICATION_ID 0x70677264 // "pgrd"

struct store {
	sqlite3 *db;
	char *path;
	bool is_empty; // It has no tables yet.
	bool is_ready; // For writing: its tables are those of this version.
	int64_t size_cap;
	int64_t run; // The row of this run, once it is written.
};

void store_close(struct store *store); // Accepts NULL.
DEFINE_AUTO(struct store *, store_close)
DEFINE_AUTO(sqlite3_stmt *, sqlite3_finalize)

// The connection's last failure. Its code is EAGAIN if it may pass: a lock, or a full disk. It
// is ENOEXEC if the file is no database at all.
MUST_CHECK struct error *database_error(const struct store *store, const char *verb);
// Binds one argument for each letter: i for an int64_t, s for a string or NULL. NULL on failure.
sqlite3_stmt *database_prepare(const struct store *store, const char *sql, const char *types, ...);
bool database_finish(sqlite3_stmt *statement); // Runs and frees it. Accepts NULL, and then fails.
bool database_number(const struct store *store, const char *sql, int64_t *out);
bool database_execute(struct store *store, const char *sql);
bool database_bytes_used(const struct store *store, int64_t *out);
uint64_t database_pages_written(const struct store *store); // By this connection.
// Fails for a database that is not a store that we can read. An empty one has version 0.
MUST_CHECK struct error *database_version(const struct store *store, const char *verb,
					  int64_t *version);

// Starts a transaction that writes. The first makes the tables, or brings them up to this version.
MUST_CHECK struct error *database_begin(struct store *store);
// Ends it, with a rollback and the connection's last failure unless it went well.
MUST_CHECK struct error *database_commit_if(struct store *store, bool went_well);
