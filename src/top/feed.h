// The latest snapshots from the supervisor in one seat of a store.
#pragma once
#include "watch/snapshot.h"

#define FEED_WINDOW_NS (10 * NS_PER_S)

// A zeroed one is ready.
struct feed {
	bool is_asking;
	int connection; // While asking.
	int64_t asked_ns;
	VEC(char) answer;	      // So far.
	VEC(struct snapshot) history; // The oldest first, and about a window long.
};

void feed_free(struct feed *feed); // Leaves it ready.
// Unless the last question is still open. If the seat is empty, so is the history.
void feed_ask(struct feed *feed, const char *store_path, unsigned seat);
void feed_listen(struct feed *feed, int64_t deadline_ns);
