// Intel's breakdown of the pipeline's slots, whose events count only in certain groups.
#pragma once
#include "pmu/event.h"

// The group that gives the breakdown for one thread on this PMU, as a list; or NULL. It is static.
const char *topdown_group(const char *pmu);
// From Ice Lake on, the big cores' shares open only in a group that `slots` leads. This gives them
// one where they lack it, and marks its leader as implied.
void topdown_add_leaders(event_vec *events);
