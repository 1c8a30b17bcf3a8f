// Random choices that are the same in every run, so that one input always gives one model.
#pragma once
#include "base/macros.h"

// The state starts at 0.
static inline size_t random_below(uint64_t *state, size_t bound)
{
	++*state;
	return hash_mix(hash_mix(hash_mix(0, *state), 1), 2) % bound;
}
