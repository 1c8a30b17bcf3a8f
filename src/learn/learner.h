// The phases of learning. First every function is traced, until the load shows nothing new. Then
// the guards take the tracing's place, and time each type for as long as the program runs.
#pragma once
#include "launch/exchange.h"
#include "profile/profile.h"

struct learn_options {
	const char *unit;
	int64_t floor_ns;
	int64_t trace_ns; // How much load to trace, or 0 to decide from what it shows.
	bool is_quiet;
};

struct learner;
struct learner *learner_new(struct exchange *exchange, const struct learn_options *options);
void learner_free(struct learner *learner);
DEFINE_AUTO(struct learner *, learner_free)

// To be called whenever an agent has a question, and every few milliseconds.
void learner_step(struct learner *learner);
// Once the program has ended. Warns if it saw little; fails if it found no unit.
MUST_CHECK struct error *learner_finish(struct learner *learner, struct profile **out);
