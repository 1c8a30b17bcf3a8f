#include "report/live/notices.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "report/words.h"

enum { NOTICES_PER_S = 10, FRAMES_SHOWN = 5 };

struct notices {
	int64_t second;
	unsigned earlier; // In that second.
};

static struct error *open_notices(struct sink *sink, const struct sink_context *context)
{
	sink->state = xcalloc(1, sizeof(struct notices));
	return NULL;
}

static void announce(void *state, struct incident *incident, const struct run_facts *run)
{
	struct notices *notices = state;
	int64_t second = clock_now_ns() / NS_PER_S;
	notices->earlier = second == notices->second ? notices->earlier + 1 : 0;
	notices->second = second;
	if (notices->earlier >= NOTICES_PER_S) {
		NOTICE_ONCE(
			"incidents are coming too fast to announce them all; 'perfguard report' has the rest");
		return;
	}
	AUTO_FREE char *overrun = words_overrun(incident), *cause = words_cause(incident);
	AUTO_FREE char *line = xasprintf("%s, %s", overrun, cause);
	AUTO_FREE char *stack =
		incident->culprit == NO_FRAME
			? NULL
			: words_stack(&incident->tree, incident->culprit, FRAMES_SHOWN);
	notice_with_detail(line, stack);
}

const struct sink_ops notices_sink = { open_notices, free, announce };
