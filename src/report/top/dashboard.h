// All that `top` shows: figures from a store's supervisors, or else from the store, and its latest
// incidents. Every text in it is printable.
#pragma once
#include "report/live/top_socket.h"
#include "report/top/client.h"

// Of all supervisors together. An unknown figure is NAN.
struct type_row {
	char *name;
	int64_t threshold_ns; // Negative if there is none, or it is unknown.
	double per_second;
	latency_vec recent, all;
	uint64_t units, incidents;
};

struct overrunning {
	struct late_unit unit;
	const char *type;
	const struct incident *incident; // NULL unless it is among the latest.
};

typedef VEC(struct incident *) incident_vec;

// Zeroed but for the path, it is ready.
struct dashboard {
	const char *store_path;
	char *program;				// NULL if none is known.
	unsigned supervisors, learning, silent; // The last two are among the first.
	bool is_refused;			// A supervisor is there, but not for this user.
	VEC(struct type_row) rows;		// The busiest first.
	VEC(struct overrunning) overrunning;	// The longest first.
	incident_vec incidents;			// The newest first.

	struct top_client clients[TOP_SOCKET_COUNT];
	int64_t stored_rows_ns; // When the rows were read, or 0 if they are not from the store.
};

void dashboard_free(struct dashboard *dashboard); // What it holds.
// Waits briefly for the supervisors. An error is the store's, and the rest is still refreshed.
MUST_CHECK struct error *dashboard_refresh(struct dashboard *dashboard);
