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
	if (error_discard(events_parse(list, &events)) ||
	    error_discard(group_open(events.items, events.count, THIS_THREAD, &group)))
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

enum { FEWEST_SLICES = 6, MOST_SLICES = 32 };

#define WANTED_SHARE 0.95

static double total_at(const struct growth *growth, double progress)
{
	double from = 0, total = 0;
	for (size_t i = 0; i < growth->progress.count; i++) {
		double to = growth->progress.items[i], next = growth->totals.items[i];
		if (to > progress)
			return total + (next - total) * (progress - from) / (to - from);
		from = to;
		total = next;
	}
	return total;
}

static void add_slices(const struct growth *growth, size_t slices, double *sums)
{
	double end = growth->progress.count ? *vec_last(&growth->progress) : 0, before = 0;
	for (size_t i = 0; i < slices; i++) {
		double after = total_at(growth, end * (double)(i + 1) / (double)slices);
		sums[i] += after - before;
		before = after;
	}
}

// A slice with no readings inside it would be pure interpolation.
static size_t count_slices(const struct growth *growths, size_t count)
{
	size_t slices = MOST_SLICES;
	for (size_t i = 0; i < count; i++)
		if (growths[i].progress.count)
			slices = MIN(slices, growths[i].progress.count / 2);
	return slices < FEWEST_SLICES ? 0 : slices;
}

// Fills in the event's counts slice by slice, and says how much of their variance is no mere noise:
// as much as the odd runs share with the even ones (Spearman and Brown).
static double shape_of(const struct survey *survey, const struct growth *runs, double *shape)
{
	double halves[2][MOST_SLICES] = { 0 };
	for (size_t run = 0; run < survey->runs; run++)
		add_slices(&runs[run], survey->slices, halves[run % 2]);
	for (size_t i = 0; i < survey->slices; i++)
		shape[i] = halves[0][i] + halves[1][i];
	double agreement = fmax(correlation_of(halves[0], halves[1], survey->slices), 0);
	return 2 * agreement / (1 + agreement);
}

static void choose_small_set(struct survey *survey, const double *reliabilities)
{
	size_t count = survey->events.count;
	AUTO_FREE double *covariance = xcalloc(count * count, sizeof(*covariance));
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++) {
			double correlation = survey->correlations[i * count + j];
			if (!isnan(correlation))
				covariance[i * count + j] =
					correlation * sqrt(reliabilities[i] * reliabilities[j]);
		}
	}
	AUTO_FREE struct pick *picks = xcalloc(count, sizeof(*picks));
	size_t picked = pick_informative(covariance, count, WANTED_SHARE, picks);
	for (size_t i = 0; i < picked; i++) {
		survey->events.items[picks[i].index].rank = i + 1;
		survey->events.items[picks[i].index].carried = picks[i].carried;
	}
}

void survey_analyse(struct survey *survey, const struct growth *growths)
{
	size_t count = survey->events.count;
	survey->slices = count_slices(growths, count * survey->runs);
	AUTO_FREE double(*shapes)[MOST_SLICES] = xcalloc(count, sizeof(*shapes));
	AUTO_FREE double *reliabilities = xcalloc(count, sizeof(*reliabilities));
	for (size_t i = 0; i < count; i++) {
		const struct growth *runs = &growths[i * survey->runs];
		AUTO_VEC number_vec totals = { 0 };
		for (const struct growth *run = runs; run < runs + survey->runs; run++)
			if (run->totals.count)
				vec_push(&totals, *vec_last(&run->totals));
		survey->events.items[i].totals = distribution_of(totals.items, totals.count);
		survey->events.items[i].carried = NAN;
		reliabilities[i] = shape_of(survey, runs, shapes[i]);
	}
	survey->correlations = xcalloc(count * count, sizeof(*survey->correlations));
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < count; j++)
			survey->correlations[i * count + j] =
				correlation_of(shapes[i], shapes[j], survey->slices);
	choose_small_set(survey, reliabilities);
}

enum count_trust survey_verdict(const struct surveyed_event *entry)
{
	if (!entry->totals.count)
		return TRUST_UNSUPPORTED;
	return entry->totals.least == entry->totals.most ? TRUST_EXACT : TRUST_NOISY;
}
