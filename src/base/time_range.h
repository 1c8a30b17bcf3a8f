// A point in time, as people type one.
#pragma once
#include "base/macros.h"

// In nanoseconds since 1970. The two differ for a date, which stands for its whole day.
struct time_range {
	int64_t first_ns, last_ns;
};

// Reads RFC 3339, of which the zone (then UTC), the seconds or the whole time may be left out; or
// "now"; or a span before now, such as 15m, 1h30m or "2 days ago".
bool time_range_parse(const char *text, int64_t now_ns, struct time_range *out);
