// A store's SQLite connection, and the helpers that its reader and writer share.
#pragma once
#include "base/error.h"
#include "model/store/schema.h"

#include <sqlite3.h>
#include <time.h>

struct store {
	sqlite3 *db;
	char *path;

	// For reading.
	int64_t version; // 0 if it has no tables yet.
	bool is_unlocked;
	struct timespec modified; // As it was opened.

	// For writing.
	bool is_ready; // Its tables are those of this version.
	int64_t size_cap;
	int64_t run;		   // The row of this run, once it is written.
	sqlite3_stmt *last_change; // Kept, so that a loop over rows prepares it once.
};

void store_close(struct store *store); // Accepts NULL.
DEFINE_AUTO(struct store *, store_close)
DEFINE_AUTO(sqlite3_stmt *, sqlite3_finalize)

// The connection's last failure. Its code is EAGAIN if it is transient: a lock, or a full disk. It
// is ENOEXEC if the file is no database at all.
MUST_CHECK struct error *database_error(const struct store *store, const char *verb);
sqlite3_stmt *database_prepare(const struct store *store, const char *sql); // NULL on failure.
// Runs a statement that gives no rows. It binds one argument for each letter: i for an int64_t, s
// for a string or NULL.
bool database_change(struct store *store, const char *sql, const char *types, ...);
bool database_number(const struct store *store, const char *sql, int64_t *out);
bool database_execute(struct store *store, const char *sql);
bool database_bytes_used(const struct store *store, int64_t *out);
uint64_t database_pages_written(const struct store *store); // By this connection.
// Fails for a path that is too long for SQLite, which would not say so.
MUST_CHECK struct error *database_check_path(const char *real_path);
// Fails for a database that is not a store that we can read. An empty one has version 0.
MUST_CHECK struct error *database_version(const struct store *store, const char *verb,
					  int64_t *version);

// Starts a transaction that writes. The first makes the tables, or brings them up to this version.
MUST_CHECK struct error *database_begin(struct store *store);
// Ends it, with a rollback and the connection's last failure unless it went well.
MUST_CHECK struct error *database_commit_if(struct store *store, bool went_well);
