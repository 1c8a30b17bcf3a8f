// A point in time, as a user may type it.
#include "base/time_range.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int64_t now_ns = 1800000000 * NS_PER_S, day_ns = 86400 * NS_PER_S;
	AUTO_FREE char *text = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	struct time_range range;
	if (time_range_parse(text, now_ns, &range))
		PROMISE(range.first_ns <= range.last_ns && range.last_ns - range.first_ns < day_ns);
	return 0;
}
