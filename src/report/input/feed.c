#include "report/input/feed.h"

#include "report/input/waiters.h"

struct known_run {
	uint32_t host_number;
	char *program, *program_id;
};

struct feed {
	const struct filter *filter;
	const struct format *format;
	struct report *report;
	const char *path;
	struct store *store;
	VEC(struct known_run) runs;
	struct map run_of_id, at_fault;
	uint64_t count;
	struct error *failure;
};

static void feed_free(struct feed *feed)
{
	VEC_EACH(run, &feed->runs) {
		free(run->program);
		free(run->program_id);
	}
	vec_free(&feed->runs);
	map_free(&feed->run_of_id);
	map_free(&feed->at_fault);
	store_close(feed->store);
	error_free(feed->failure);
}

static void add_run(const struct stored_run *run, void *context)
{
	struct feed *feed = context;
	vec_push(&feed->runs, { hosts_add(&feed->report->hosts, feed->path, run->host),
				*run->program ? xstrdup(run->program) : NULL,
				*run->program_id ? xstrdup(run->program_id) : NULL });
	*map_at(&feed->run_of_id, run->id) = feed->runs.count;
}

static struct run_origin origin_of(struct feed *feed, const struct incident *incident)
{
	if (!map_get(&feed->run_of_id, incident->run))
		add_run(&(struct stored_run){ incident->run, "", "", .host = "" }, feed);
	const struct known_run *run =
		&feed->runs.items[map_get(&feed->run_of_id, incident->run) - 1];
	const struct host *host = &feed->report->hosts.all.items[run->host_number];
	return (struct run_origin){ host->store, *host->name ? host->name : NULL, run->program,
				    run->program_id, run->host_number };
}

static void visit_whole(struct incident **incident, void *context)
{
	struct feed *feed = context;
	struct report *report = feed->report;
	report->origin = origin_of(feed, *incident);
	namer_fill_in(&report->namer, &(*incident)->tree);
	if (!filter_admits(feed->filter, *incident, report->origin.host)) {
		report->filtered_out++;
		return;
	}
	report->waits_for = (int64_t)map_get(&feed->at_fault, (*incident)->id);
	feed->format->add(report, incident);
	feed->count++;
}

static void visit_row(struct incident **row, void *context)
{
	struct feed *feed = context;
	AUTO(incident_free) struct incident *whole = NULL;
	if (!filter_may_admit(feed->filter, *row, origin_of(feed, *row).host))
		feed->report->filtered_out++;
	else if (!feed->failure)
		feed->failure = store_find_incident(feed->store, (*row)->id, &whole);
	if (whole)
		visit_whole(&whole, feed);
}

static struct error *feed_store(struct feed *feed)
{
	struct error *err = store_open_to_read(feed->path, &feed->store);
	if (!err)
		err = store_add_totals(feed->store, &feed->report->totals);
	if (!err)
		err = store_each_run(feed->store, add_run, feed);
	if (err)
		return err;
	// The next step meets the same damage, and saves the incidents that come before it.
	error_discard(waiters_find(feed->store, &feed->at_fault));
	bool wants_all = !filter_is_set(feed->filter);
	err = store_each_incident(feed->store, wants_all, wants_all ? visit_whole : visit_row,
				  feed);
	return err ?: take(&feed->failure);
}

uint64_t feed_incidents(struct inputs *inputs, const struct filter *filter,
			const struct format *format, struct report *report)
{
	uint64_t count = 0;
	report->hosts.has_several_stores = inputs->file_count > 1;
	for (size_t i = 0; i < inputs->stores.count; i++) {
		CLEANUP(feed_free) struct feed feed = { filter, format, report };
		feed.path = inputs->stores.items[i];
		report->store_number = i;
		inputs_skip(inputs, feed.path, feed_store(&feed));
		report->origin = (struct run_origin){ 0 };
		count += feed.count;
	}
	return count;
}
