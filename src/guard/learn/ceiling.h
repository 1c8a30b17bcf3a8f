// The user's upper limit on thresholds.
#pragma once
#include "model/profile/profile.h"

// Lowers every threshold that is above the ceiling, for types that were too slow in training
// already. A ceiling of 0 changes nothing.
void ceiling_apply(struct profile *profile, int64_t ceiling_ns);
