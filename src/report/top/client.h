// Asks one of a store's supervisors for snapshots, and keeps the latest.
#pragma once
#include "report/live/snapshot.h"

#define RECENT_WINDOW_NS (10 * NS_PER_S)

// A zeroed one is ready.
struct top_client {
	bool is_asking;
	int connection; // While asking.
	int64_t asked_ns;
	bool is_refused;	      // The supervisor closed at once, as it does for other users.
	VEC(char) answer;	      // So far.
	VEC(struct snapshot) history; // The oldest first, and about a window long.
};

void top_client_free(struct top_client *client); // Leaves it ready.
// Does nothing while an answer is awaited. With no such supervisor, it empties the history.
void top_client_ask(struct top_client *client, const char *store_path, unsigned number);
void top_client_receive(struct top_client *client, int64_t deadline_ns);
