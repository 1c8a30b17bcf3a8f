// What a backlog was made of.
#pragma once
#include "guard/inspect/inspection.h"

// Marks the incident as a backlog, and lists by type the units that the stats still has.
void backlog_describe(const struct unit *backlog, const struct profile *profile,
		      double ticks_per_ns, struct incident *incident);
