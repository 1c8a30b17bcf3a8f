// A unit runs on until the next marker or wait, so it takes in whatever its loop does after the
// request. If that is where the time went, the request's type and client are not to blame.
#pragma once
#include "guard/inspect/samples.h"

bool housekeeping_held_unit(const struct profile *profile, uint32_t loop, uint32_t class,
			    const struct samples *samples);
