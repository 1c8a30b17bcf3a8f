#include "counters/audit/survey.h"

#include "counters/audit/catalog.h"
#include "counters/audit/metered.h"
#include "pmu/access.h"
#include "pmu/group.h"
#include "pmu/trust.h"

#include <math.h>

enum { MOST_READINGS = 512 };

#define FIRST_INTERVAL_NS (2 * NS_PER_MS)

// A group may open and still never run, as when the NMI watchdog holds a counter.
static bool run_together(const char *list)
{
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	struct group_place this_thread = { .cpu = -1 };
	if (error_discard(events_parse(list, &events)) ||
	    error_discard(group_open(events.items, events.count, this_thread, &group)))
		return false;
	AUTO_FREE struct reading *readings = xcalloc(events.count, sizeof(*readings));
	group_enable(group);
	return !error_discard(group_read(group, readings)) &&
	       readings[events.count - 1].running_ns > 0;
}

static enum count_source source_of(const char *event)
{
	AUTO_EVENTS event_vec events = { 0 };
	return error_discard(events_parse(event, &events)) ? SOURCE_HARDWARE : events.items->source;
}

// Puts the event in the first group that has room, and returns that group's number, or 0.
static size_t place_event(string_vec *groups, const char *axis, const char *event, bool always_fits)
{
	if (!always_fits && !run_together(event))
		return 0;
	for (size_t i = 0;; i++) {
		bool is_new = i == groups->count;
		char **list = is_new ? vec_push(groups, xstrdup(axis)) : &groups->items[i];
		AUTO_FREE char *longer = xasprintf("%s,%s", *list, event);
		if (is_new || always_fits || run_together(longer)) {
			free(*list);
			*list = take(&longer);
			return i + 1;
		}
	}
}

static void drop_every_other(number_vec *values)
{
	for (size_t i = 0; i < values->count / 2; i++)
		values->items[i] = values->items[2 * i + 1];
	values->count /= 2;
}

// The block holds the axis, and then the group's events in their order.
static void note_totals(const struct survey *survey, size_t group, const struct count_block *block,
			bool thins_out, struct growth *of_run)
{
	const struct count *axis = block->counts.items, *count = axis;
	for (size_t i = 0; i < survey->events.count; i++) {
		if (survey->events.items[i].group != group)
			continue;
		count++;
		if (isnan(count->value) || isnan(axis->value))
			continue;
		struct growth *growth = &of_run[i * survey->runs];
		if (thins_out) {
			drop_every_other(&growth->progress);
			drop_every_other(&growth->totals);
		}
		// Counters are read in turn, so the axis would differ a little from itself.
		bool is_axis = event_name_is_same(count->event, axis->event);
		vec_push(&growth->totals, is_axis ? axis->value : count->value);
		vec_push(&growth->progress, axis->value);
	}
}

static struct error *run_group(const struct survey_request *request, const struct survey *survey,
			       const char *list, size_t group, struct growth *of_run)
{
	AUTO_METERED struct metered program = { 0 };
	struct meter_request counting = { list, request->command,
					  .simulation = request->simulation };
	struct error *err = metered_start(&counting, &program);
	int64_t interval_ns = FIRST_INTERVAL_NS;
	size_t readings = 0;
	double progress = 0;
	for (bool has_ended = false; !err && !has_ended;) {
		AUTO_BLOCK struct count_block block = count_block_new();
		err = metered_wait(&program, interval_ns, &block, &has_ended);
		if (err || (!has_ended && !(block.counts.items->value > progress)))
			continue;
		progress = block.counts.items->value;
		bool thins_out = ++readings > MOST_READINGS;
		note_totals(survey, group, &block, thins_out, of_run);
		if (thins_out) {
			readings /= 2;
			interval_ns *= 2;
		}
	}
	return err;
}

static struct error *form_groups(const struct survey_request *request, struct survey *survey,
				 string_vec *groups)
{
	bool is_simulated = request->simulation;
	AUTO_STRINGS string_vec events = { 0 };
	struct error *err = catalog_choose(request->events, is_simulated, &events);
	if (!err && !is_simulated)
		err = access_check_survival();
	if (err)
		return err;
	survey->axis = is_simulated ? "instructions" : "task-clock";
	VEC_EACH(event, &events) {
		struct surveyed_event *entry = vec_push(&survey->events, { xstrdup(*event) });
		entry->source = is_simulated ? SOURCE_SIMULATED : source_of(*event);
		entry->group = place_event(groups, survey->axis, *event, is_simulated);
	}
	survey->groups = groups->count;
	if (!groups->count)
		return error_hint(error_new("none of these events can be counted here"),
				  "'perfguard doctor' says why, and --simulate needs no counters.");
	return NULL;
}

struct error *survey_run(const struct survey_request *request, struct survey *survey)
{
	AUTO_STRINGS string_vec groups = { 0 };
	struct error *err = form_groups(request, survey, &groups);
	if (err)
		return err;
	survey->runs = request->runs;
	size_t growth_count = survey->events.count * survey->runs;
	size_t total = groups.count * survey->runs;
	AUTO_FREE struct growth *growths = xcalloc(growth_count, sizeof(*growths));
	// The groups take turns, so that a drift in the machine touches them all alike.
	for (size_t i = 0; !err && i < total; i++) {
		size_t group = i % groups.count;
		if (request->on_run)
			request->on_run(i + 1, total);
		err = run_group(request, survey, groups.items[group], group + 1,
				&growths[i / groups.count]);
	}
	if (!err)
		survey_analyse(survey, growths);
	for (size_t i = 0; i < growth_count; i++) {
		vec_free(&growths[i].progress);
		vec_free(&growths[i].totals);
	}
	return err;
}

void survey_clear(struct survey *survey)
{
	VEC_EACH(entry, &survey->events)
		free(entry->event);
	vec_free(&survey->events);
	free(take(&survey->correlations));
}
