// Walks the rows of a SELECT, in a store that was opened to read.
#pragma once
#include "model/store/database.h"

struct query {
	const struct store *store;
	sqlite3_stmt *statement;
	int status; // Of the last step.
	int column; // The next to be taken.
};

void query_free(struct query *query);
#define AUTO_QUERY CLEANUP(query_free)

// A store from before `since_version` lacks the tables, and gives no rows. The statement's one
// parameter, if it has any, is `parameter`.
struct query query_start(const struct store *store, enum store_version since_version,
			 const char *sql, int64_t parameter);
bool query_next(struct query *query);
// Why the rows ran out early, or cannot be believed.
MUST_CHECK struct error *query_error(const struct query *query);

// Each takes the row's next column, so no expression may hold two. A store may come from anyone,
// and any column may hold any type.
int64_t query_number(struct query *query);
int64_t query_ns(struct query *query);	     // Never negative, and two can be added.
const char *query_text(struct query *query); // "" for NULL. Borrowed until the next row.
char *query_printable(struct query *query);  // The caller's, or NULL.
