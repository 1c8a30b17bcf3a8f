// Some hypervisors let an event open, and then never count it.
#pragma once
#include "pmu/event.h"

// Whether this hardware event is known to count nothing here. An event that any code raises is
// tried on a short loop. For the others, cycles and instructions are tried in its place.
bool event_is_dead(const struct event *event);
