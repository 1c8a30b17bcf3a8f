// A unit may serve two requests, and so fire the keys of two types. The election then goes to the
// higher threshold, which is right for judging it, but may name the one that was quick.
#pragma once
#include "guard/inspect/samples.h"
#include "model/profile/profile.h"

// The class to name the incident after: one that tied with the elected, if most of the samples lie
// beneath its keys and not beneath those of the elected. Otherwise the elected.
uint32_t tiebreak_by_stacks(const struct profile *profile, const struct rules *rules,
			    uint32_t elected, const struct votes *fired,
			    const struct samples *samples);
