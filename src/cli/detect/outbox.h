// Anomalies on their way to the store. They wait here for the next transaction, so that a slow disk
// does not hold up each sample.
#pragma once
#include "base/vec.h"
#include "model/store/anomalies.h"

struct outbox_entry {
	int64_t number, row;
	json_t *anomaly; // NULL if the store has it as it stands.
	bool is_finished;
};

struct outbox {
	struct store *store; // Borrowed.
	VEC(struct outbox_entry) entries;
	uint64_t dropped; // For want of room.
};

// These copy the anomaly. `number` tells it from the others, and is for the caller to choose.
void outbox_begin(struct outbox *outbox, int64_t number, const json_t *anomaly);
void outbox_finish(struct outbox *outbox, int64_t number, const json_t *anomaly);
// On failure, everything waits for the next try.
MUST_CHECK struct error *outbox_flush(struct outbox *outbox);
void outbox_clear(struct outbox *outbox);
