// Anomalies on their way to the store. They wait here for the next transaction, so that a slow disk
// does not hold up each sample.
#pragma once
#include "base/vec.h"
#include "model/store/anomalies.h"

struct queued_anomaly {
	int64_t number, row;
	json_t *anomaly; // NULL if the store has it as it stands.
	bool is_finished;
};

struct anomaly_queue {
	struct store *store; // Borrowed.
	VEC(struct queued_anomaly) entries;
	uint64_t dropped; // For want of room.
};

// These copy the anomaly. `number` tells it from the others, and is for the caller to choose.
void anomaly_queue_begin(struct anomaly_queue *queue, int64_t number, const json_t *anomaly);
void anomaly_queue_finish(struct anomaly_queue *queue, int64_t number, const json_t *anomaly);
// On failure, everything waits for the next try.
MUST_CHECK struct error *anomaly_queue_flush(struct anomaly_queue *queue);
void anomaly_queue_clear(struct anomaly_queue *queue);
