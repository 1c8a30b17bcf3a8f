// On a CPU with two kinds of core, perf prints a row for each: cpu_core/cycles/, cpu_atom/cycles/.
#pragma once
#include "pmu/count.h"

// For each event that has both rows, appends their total under its plain name.
void hybrid_add_totals(struct count_block *block, bool is_system_wide);
// Whether this is one of two rows that have a total.
bool hybrid_is_part(const struct count_block *block, const struct count *count);
