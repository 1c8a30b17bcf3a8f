// The names that mean the same on every CPU, as perf spells them.
#pragma once
#include "counters/pmu.h"

bool generic_encode(const char *name, struct event_code *out);
void generic_list(string_vec *names); // Appends the usual spelling of each.
