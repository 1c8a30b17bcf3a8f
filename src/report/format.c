#include "report/format.h"

#include "report/waiters.h"

const struct format *format_named(const char *name)
{
	static const struct format *const formats[] = { &text_format, &json_format,
							&folded_format };
	for (size_t i = 0; i < LENGTH(formats); i++)
		if (strcmp(formats[i]->name, name) == 0)
			return formats[i];
	return NULL;
}

struct feed {
	const struct format *format;
	struct report report;
	struct map at_fault;
};

static void feed_incident(struct incident **incident, void *context)
{
	struct feed *feed = context;
	namer_fill_in(&feed->report.namer, &(*incident)->tree);
	feed->report.waits_for = (int64_t)map_get(&feed->at_fault, (*incident)->id);
	feed->format->add(&feed->report, incident);
}

static struct error *feed_store(struct feed *feed, const char *path)
{
	AUTO(store_close) struct store *store = NULL;
	struct error *err = store_open_to_read(path, &store) ?: store_add_totals(store, &feed->report.totals)
		?: waiters_find(store, &feed->at_fault) ?: store_each_incident(store, true, feed_incident, feed);
	map_free(&feed->at_fault);
	return err;
}

struct error *report_write(const struct format *format, char *const *paths, size_t count,
			   const char *debug_dir, FILE *out)
{
	struct error *err = NULL;
	for (size_t i = 0; i < count && !err; i++) {
		AUTO(store_close) struct store *store = NULL;
		err = store_open_to_read(paths[i], &store);
	}
	if (err)
		return err;
	struct feed feed = { format, { .out = out, .namer.debug_dir = debug_dir } };
	for (; feed.report.store_number < count && !err; feed.report.store_number++)
		err = feed_store(&feed, paths[feed.report.store_number]);
	if (format->finish)
		format->finish(&feed.report);
	namer_free(&feed.report.namer);
	return err;
}
