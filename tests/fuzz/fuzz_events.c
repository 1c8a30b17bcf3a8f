// A list of events, as a user may type it.
#include "fuzz.h"
#include "pmu/event.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *list = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	AUTO_EVENTS event_vec events = { 0 };
	if (!error_discard(events_parse(list, &events)))
		PROMISE(events.count > 0 && events.count <= MAX_EVENTS &&
			!events.items->joins_previous);
	return 0;
}
