// The phases of learning. First every function is traced. Then the guards take the tracing's place,
// and time each type. When to move on is for guard/learn/training.h or guard/learn/live.h to say.
#pragma once
#include "guard/learn/collector.h"
#include "guard/link/histograms.h"
#include "guard/link/listener.h"
#include "model/profile/profile.h"

// Time is counted in slices, and only in those that had load.
#define SLICE_NS (NS_PER_S / 4)
enum { ENOUGH_TRACED_UNITS = 60 };

struct learn_options {
	const char *unit;
	int64_t floor_ns;
	int64_t trace_ns; // How much load to trace, or 0 to decide from what it shows.
	bool is_quiet;
};

struct learner {
	struct learn_options options;
	struct shmem *shmem;
	const struct listener *listener; // NULL after an attach, where agents ask for nothing.
	struct catalog catalog;
	struct traces traces;
	struct collector collector;
	struct profile *profile; // Once tracing is over.
	struct histograms histograms;
	// The traces' totals when learner_had_load was last asked.
	uint64_t requests_before, early_before, wakes_before, spans_before;
	bool has_warned_of_jit;
	bool sees_sample; // Only some of the workers are traced.
};

struct learner *learner_new(struct shmem *shmem, const struct listener *listener,
			    const struct learn_options *options);
void learner_free(struct learner *learner);
DEFINE_AUTO(struct learner *, learner_free)

// Takes the image, and posts the plan that traces it.
void learner_add_module(struct learner *learner, struct image *image);
// Answers the agents, and reads their traces.
void learner_listen(struct learner *learner);
// While tracing, to be asked once a slice. Some programs, such as a desktop's, take no requests,
// and their load only wakes them.
bool learner_had_load(struct learner *learner, bool counts_wakes);
// NULL if the traces so far show no unit. The profile's times are those of the traced units.
struct profile *learner_analyse(struct learner *learner, uint64_t *unit_count);
// Sets learner->profile and puts its guards in, unless the traces hold too few units.
MUST_CHECK struct error *learner_begin_timing(struct learner *learner, uint64_t fewest_units);
uint64_t learner_timed_units(const struct learner *learner, size_t class);
// Completes the profile, whose types must have their final timings, and hands it over.
struct profile *learner_take_profile(struct learner *learner);
