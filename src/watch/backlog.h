// What a backlog was made of.
#pragma once
#include "watch/inspection.h"

// Marks the incident as a backlog, and lists its units by type, so far as the ledger still has
// them.
void backlog_describe(const struct unit *backlog, const struct profile *profile,
		      double ticks_per_ns, struct incident *incident);
