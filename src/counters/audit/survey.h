// Which events are worth counting in a program: how well each repeats, how they move together, and
// the few that carry most of what they all say.
#pragma once
#include "base/error.h"
#include "counters/audit/informative.h"
#include "pmu/count.h"

struct simulation;

struct surveyed_event {
	char *event;
	enum count_source source;
	size_t group;		    // From 1; or 0 if it cannot be counted.
	struct distribution totals; // Over the runs.
	size_t rank;		    // In the small set, from 1; or 0 if it is not in it.
	double carried;		    // See struct pick.
};

// Runs are compared slice by slice, each slice being an equal share of the run's progress.
struct survey {
	VEC(struct surveyed_event) events;
	size_t groups, runs;
	const char *axis;     // The event that measures progress.
	size_t slices;	      // 0 if the program ends too soon to be sliced.
	double *correlations; // For each pair of events; NAN where one does not vary.
};

struct survey_request {
	const char *events; // A list, as `perf stat -e` takes it, or NULL for the usual ones.
	char **command;
	size_t runs; // Of each group.
	const struct simulation *simulation;
	void (*on_run)(size_t number, size_t count); // May be NULL.
};

// Fills in a zeroed survey, which must be cleared even on failure.
MUST_CHECK struct error *survey_run(const struct survey_request *request, struct survey *survey);
void survey_clear(struct survey *survey);
// Exact if every run gave the same count, and otherwise noisy or unsupported.
enum count_trust survey_verdict(const struct surveyed_event *entry);

// A count as it grew during one run.
struct growth {
	number_vec progress, totals; // Both rise, and the last are those at the end.
};

// Sets all but the events' names, sources and groups, from growths[event * runs + run].
void survey_analyse(struct survey *survey, const struct growth *growths);
