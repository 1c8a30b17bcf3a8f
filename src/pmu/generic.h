// The names that mean the same on every CPU, as perf spells them.
#pragma once
#include "pmu/pmu.h"

#include <linux/perf_event.h>

// What perf measures by itself, and spells as events.
enum generic_time { TIME_ELAPSED, TIME_USER, TIME_SYSTEM, TIME_NONE };

enum generic_time generic_time_named(const char *name);
bool generic_encode(const char *name, struct event_code *out);
const char *generic_name(uint32_t type, uint64_t config); // The usual one, or NULL. Not of caches.
void generic_list(string_vec *names);			  // Appends the usual spelling of each.
