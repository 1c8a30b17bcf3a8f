#include "guard/watch/warm_up.h"

#include "base/notice.h"
#include "binary/elf/system.h"

#define LONGEST_NS (5 * NS_PER_S)
#define LEAST_SHARE 0.25 // The rest of such a request runs uncompiled, and is slow too.
enum { MOST_EXCUSED = 100, MOST_PROCESSES = 4096 };

static bool loads_code(const struct stack_frame *frame, void *context)
{
	return frame->name && system_loads_code(frame->name);
}

bool warm_up_explains(const struct warm_up *warm_up, const struct inspection *inspection,
		      int64_t elapsed_ns, int64_t threshold_ns)
{
	if (!inspection->has_script || elapsed_ns >= LONGEST_NS ||
	    map_get(&warm_up->counts, inspection->unit.pid) >= MOST_EXCUSED)
		return false;
	double share = samples_share_where(&inspection->samples, loads_code, NULL);
	// Code that is new runs slowly, but it does not wait for any longer.
	double other_waits_ns =
		(double)inspection->seen_ns[CAUSE_BLOCKED] - share * (double)elapsed_ns;
	return share >= LEAST_SHARE && other_waits_ns < (double)threshold_ns;
}

void warm_up_count(struct warm_up *warm_up, pid_t pid)
{
	NOTICE_ONCE(
		"a request was slow because it loaded code; the first %d of those in a process count as its warm-up, and are no incidents",
		MOST_EXCUSED);
	if (warm_up->counts.count == MOST_PROCESSES)
		map_free(&warm_up->counts);
	++*map_at(&warm_up->counts, pid);
}
