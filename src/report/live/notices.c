#include "report/live/notices.h"

#include "base/clock.h"
#include "base/notice.h"
#include "report/words.h"

enum { NOTICES_PER_S = 10, FRAMES_SHOWN = 5 };

static void announce(void *state, struct incident *incident, const struct run_facts *run)
{
	static int64_t last_second; // A process has one standard error, and so one limit.
	static unsigned earlier;    // In that second.
	int64_t second = clock_now_ns() / NS_PER_S;
	earlier = second == last_second ? earlier + 1 : 0;
	last_second = second;
	if (earlier >= NOTICES_PER_S) {
		NOTICE_ONCE(
			"incidents are coming too fast to announce them all; 'perfguard report' has the rest");
		return;
	}
	AUTO_FREE char *overrun = words_overrun(incident), *cause = words_cause(incident);
	AUTO_FREE char *line = xasprintf("%s, %s", overrun, cause);
	AUTO_FREE char *stack = incident->culprit == NO_FRAME
					? NULL
					: words_stack(&incident->tree, incident->culprit,
						      FRAMES_SHOWN, words_frame);
	notice_with_detail(line, stack);
}

const struct sink_ops notices_sink = { .announce = announce };
