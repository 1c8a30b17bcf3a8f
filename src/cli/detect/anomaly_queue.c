#include "cli/detect/anomaly_queue.h"

void anomaly_queue_begin(struct anomaly_queue *queue, int64_t number, const json_t *anomaly)
{
	if (queue->entries.count < MOST_ANOMALIES)
		vec_push(&queue->entries, { number, .anomaly = json_deep_copy(anomaly) });
	else
		queue->dropped++;
}

void anomaly_queue_finish(struct anomaly_queue *queue, int64_t number, const json_t *anomaly)
{
	VEC_EACH(entry, &queue->entries) {
		if (entry->number != number)
			continue;
		json_decref(entry->anomaly);
		entry->anomaly = json_deep_copy(anomaly);
		entry->is_finished = true;
	}
}

static bool has_unsaved(const struct anomaly_queue *queue)
{
	VEC_EACH(entry, &queue->entries)
		if (entry->anomaly)
			return true;
	return false;
}

// The rows go in `rows`, since they mean nothing unless the transaction is committed.
static bool put_entries(const struct anomaly_queue *queue, int64_t *rows)
{
	for (size_t i = 0; i < queue->entries.count; i++) {
		const struct queued_anomaly *entry = &queue->entries.items[i];
		rows[i] = entry->row;
		if (entry->anomaly && !store_put_anomaly(queue->store, entry->anomaly, &rows[i]))
			return false;
	}
	return true;
}

struct error *anomaly_queue_flush(struct anomaly_queue *queue)
{
	if (!has_unsaved(queue))
		return NULL;
	AUTO_FREE int64_t *rows = xcalloc(queue->entries.count, sizeof(*rows));
	struct error *err = database_begin(queue->store);
	if (!err)
		err = database_commit_if(queue->store, put_entries(queue, rows));
	if (err)
		return err;
	VEC_EACH(entry, &queue->entries) {
		json_decref(take(&entry->anomaly));
		entry->row = rows[entry - queue->entries.items];
	}
	vec_keep_if(entry, &queue->entries, !entry->is_finished);
	return NULL;
}

void anomaly_queue_clear(struct anomaly_queue *queue)
{
	VEC_EACH(entry, &queue->entries)
		json_decref(entry->anomaly);
	vec_free(&queue->entries);
}
