// Adds stacks up into a recording. Memory grows with the code that ran, and not with the samples.
#pragma once
#include "counters/record/resolver.h"
#include "model/recording.h"

// Past these, a new call path is kept as its leaf alone, and a new instruction counts only for its
// function. The self and total of each function stay exact.
enum { MOST_CALLS = 1 << 19, MOST_INSTRUCTIONS = 1 << 18 };

// Set `recording`, which is borrowed, and zero the rest.
struct aggregate {
	struct recording *recording;
	struct map modules, functions, calls, instructions; // To a place in the recording, plus 1.
	u64_vec last_sample;				    // In which each function was seen.
	uint64_t precise_samples;
};

void aggregate_free(struct aggregate *aggregate);
void aggregate_add(struct aggregate *aggregate, struct resolver *resolver,
		   const struct sample *sample);
// From the recording's event, source and precision, and from what the samples said of themselves.
enum skid aggregate_skid(const struct aggregate *aggregate);
