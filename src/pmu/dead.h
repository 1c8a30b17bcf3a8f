// Some hypervisors let an event open, and then never count it.
#pragma once
#include "pmu/event.h"

// Whether this hardware event is known to count nothing here. It tries it for a moment, if any code
// would make it count, and otherwise tries the PMU as a whole.
bool event_is_dead(const struct event *event);
