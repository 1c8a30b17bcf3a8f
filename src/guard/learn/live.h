// Paces a learner on live traffic, which may come late or never, and may hold stalls. It waits for
// load, traces briefly, times the types, and is then done.
#pragma once
#include "guard/learn/learner.h"

enum live_outcome {
	LIVE_LEARNING,
	LIVE_LEARNED,  // learner_take_profile has it.
	LIVE_STRANDED, // Likewise, but the guards could not take the tracing's place.
	LIVE_GAVE_UP,  // It has said why, and told the agents to take their patches out.
};

struct live;
struct live *live_new(struct learner *learner); // Borrows the learner.
void live_free(struct live *live);		// Accepts NULL.
// To be called whenever an agent has a question, and by *wake_ns.
enum live_outcome live_step(struct live *live, int64_t *wake_ns);
