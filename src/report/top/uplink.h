// The latest snapshots from the supervisor in one seat of a store.
#pragma once
#include "report/live/snapshot.h"

#define UPLINK_WINDOW_NS (10 * NS_PER_S)

// A zeroed one is ready.
struct uplink {
	bool is_asking;
	int connection; // While asking.
	int64_t asked_ns;
	bool is_refused;  // The supervisor hung up without a word, as it does on other users.
	VEC(char) answer; // So far.
	VEC(struct snapshot) history; // The oldest first, and about a window long.
};

void uplink_free(struct uplink *uplink); // Leaves it ready.
// Unless the last question is still open. If the seat is empty, so is the history.
void uplink_ask(struct uplink *uplink, const char *store_path, unsigned seat);
void uplink_listen(struct uplink *uplink, int64_t deadline_ns);
