// A point in time, as a user may type it.
#include "base/moment.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const int64_t now_ns = 1800000000 * NS_PER_S, day_ns = 86400 * NS_PER_S;
	AUTO_FREE char *text = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	struct moment moment;
	if (moment_parse(text, now_ns, &moment))
		PROMISE(moment.first_ns <= moment.last_ns &&
			moment.last_ns - moment.first_ns < day_ns);
	return 0;
}
