#include "cli/detect/outbox.h"

void outbox_begin(struct outbox *outbox, int64_t number, const json_t *anomaly)
{
	if (outbox->entries.count < MOST_ANOMALIES)
		vec_push(&outbox->entries, { number, .anomaly = json_deep_copy(anomaly) });
	else
		outbox->dropped++;
}

void outbox_finish(struct outbox *outbox, int64_t number, const json_t *anomaly)
{
	VEC_EACH(entry, &outbox->entries) {
		if (entry->number != number)
			continue;
		json_decref(entry->anomaly);
		entry->anomaly = json_deep_copy(anomaly);
		entry->is_finished = true;
	}
}

static bool has_news(const struct outbox *outbox)
{
	VEC_EACH(entry, &outbox->entries)
		if (entry->anomaly)
			return true;
	return false;
}

// The rows go in `rows`, since they mean nothing unless the transaction is committed.
static bool put_entries(const struct outbox *outbox, int64_t *rows)
{
	for (size_t i = 0; i < outbox->entries.count; i++) {
		const struct outbox_entry *entry = &outbox->entries.items[i];
		rows[i] = entry->row;
		if (entry->anomaly && !store_put_anomaly(outbox->store, entry->anomaly, &rows[i]))
			return false;
	}
	return true;
}

struct error *outbox_flush(struct outbox *outbox)
{
	if (!has_news(outbox))
		return NULL;
	AUTO_FREE int64_t *rows = xcalloc(outbox->entries.count, sizeof(*rows));
	struct error *err = database_begin(outbox->store);
	if (!err)
		err = database_commit_if(outbox->store, put_entries(outbox, rows));
	if (err)
		return err;
	size_t kept = 0;
	for (size_t i = 0; i < outbox->entries.count; i++) {
		struct outbox_entry entry = outbox->entries.items[i];
		json_decref(entry.anomaly);
		if (!entry.is_finished)
			outbox->entries.items[kept++] =
				(struct outbox_entry){ entry.number, rows[i] };
	}
	outbox->entries.count = kept;
	return NULL;
}

void outbox_clear(struct outbox *outbox)
{
	VEC_EACH(entry, &outbox->entries)
		json_decref(entry->anomaly);
	vec_free(&outbox->entries);
}
