// Paces a learner on load that the user supplies. It traces until the load shows nothing new, and
// then times each type for as long as the program runs.
#pragma once
#include "guard/enter/run/unguarded.h"
#include "guard/learn/learner.h"

struct training {
	struct learner *learner; // The rest starts zeroed.
	int64_t slice_end_ns;
	uint32_t slices, last_news, next_attempt;
	uint64_t functions_before, timed_units;
	bool has_seen_enough;
	struct unguarded_search search;
};

// To be called whenever an agent has a question, and every few milliseconds.
void training_step(struct training *training);
// Once the program has ended. Warns if it saw little; fails if it found no unit.
MUST_CHECK struct error *training_finish(struct training *training, struct profile **out);
