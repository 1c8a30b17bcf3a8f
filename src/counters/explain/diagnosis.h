// What limits a program's speed, as far as a block of counts can tell.
#pragma once
#include "pmu/count.h"
#include "pmu/spelling.h"

enum bottleneck {
	BOTTLENECK_UNKNOWN,
	BOTTLENECK_BRANCHES,
	BOTTLENECK_L1_CACHE,
	BOTTLENECK_MEMORY,
	BOTTLENECK_FRONT_END,
	BOTTLENECK_COMPUTE,
	BOTTLENECK_BALANCED,
};

struct diagnosis {
	enum bottleneck verdict;
	double ipc; // NAN if unknown, as it always is for simulated counts.
	const char *summary;
	string_vec evidence, advice, caveats; // Sentences.
	VEC(const char *) events_to_add;
};

struct diagnosis diagnosis_of(const struct count_block *block);
void diagnosis_clear(struct diagnosis *diagnosis);
const char *bottleneck_name(enum bottleneck bottleneck);
