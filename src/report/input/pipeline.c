#include "report/input/pipeline.h"

#include "report/input/problems.h"
#include "report/input/waiters.h"

struct pipeline {
	struct report *report;
	const struct filter *filter;
	const struct format *format;
	uint64_t count;

	// Of the store that is being read.
	uint32_t store_number;
	struct map run_of_id; // To the run's number, plus 1.
	struct map holder_of_waiter;
};

static void add_run(const struct stored_run *run, void *context)
{
	struct pipeline *pipeline = context;
	struct report *report = pipeline->report;
	const char *path = report->inputs->stores.items[pipeline->store_number];
	*map_at(&pipeline->run_of_id, run->id) =
		hosts_add_run(&report->hosts, pipeline->store_number, path, run) + 1;
}

// Sets the report's origin, which holds for the rest of this incident's way.
static bool may_pass(const struct incident *incident, void *context)
{
	struct pipeline *pipeline = context;
	struct report *report = pipeline->report;
	if (!map_get(&pipeline->run_of_id, incident->run))
		add_run(&(struct stored_run){ incident->run, "", "", .host = "" }, pipeline);
	report->origin = report->hosts.runs.items[map_get(&pipeline->run_of_id, incident->run) - 1];
	bool may = filter_may_admit(pipeline->filter, incident, report->origin.host);
	report->filtered_out += !may;
	return may;
}

static void add_incident(struct incident **incident, void *context)
{
	struct pipeline *pipeline = context;
	struct report *report = pipeline->report;
	namer_fill_in(&report->namer, &(*incident)->tree);
	if (!filter_admits_evidence(pipeline->filter, *incident)) {
		report->filtered_out++;
		return;
	}
	pipeline->count++;
	report->waits_for = (int64_t)map_get(&pipeline->holder_of_waiter, (*incident)->id);
	if (pipeline->format->print_problems)
		problems_add(report->problems, report, *incident);
	else
		pipeline->format->add(report, incident);
}

static struct error *read_store(struct pipeline *pipeline)
{
	struct store *store;
	struct error *err =
		inputs_open_store(pipeline->report->inputs, pipeline->store_number, &store);
	if (!err)
		err = store_add_totals(store, &pipeline->report->totals);
	if (!err)
		err = store_each_run(store, add_run, pipeline);
	if (err)
		return err;
	// The next step meets the same damage, and saves the incidents that come before it.
	error_discard(waiters_find(store, &pipeline->holder_of_waiter));
	enum evidence_level level =
		pipeline->format->needs_only_culprits ? EVIDENCE_CULPRIT : EVIDENCE_ALL;
	return store_each_incident(store, level, may_pass, add_incident, pipeline);
}

uint64_t pipeline_run(struct report *report, const struct filter *filter,
		      const struct format *format)
{
	struct inputs *inputs = report->inputs;
	struct pipeline pipeline = { report, filter, format };
	CLEANUP(problems_free) struct problems problems = { 0 };
	report->problems = &problems;
	report->hosts.has_several_stores = inputs->file_count > 1;
	if (format->start)
		format->start(report);
	for (; pipeline.store_number < inputs->stores.count; pipeline.store_number++) {
		inputs_skip(inputs, inputs->stores.items[pipeline.store_number],
			    read_store(&pipeline));
		map_free(&pipeline.run_of_id);
		map_free(&pipeline.holder_of_waiter);
	}
	report->origin = (struct run_origin){ 0 };
	if (format->print_problems) {
		problems_group(&problems, &report->hosts);
		format->print_problems(report, &problems);
	}
	report->problems = NULL;
	inputs_close_store(inputs);
	if (format->finish)
		format->finish(report);
	return pipeline.count;
}
