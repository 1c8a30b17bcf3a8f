#include "report/live/notices.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/notice.h"
#include "base/rate_limit.h"
#include "base/text.h"
#include "report/words.h"

#define REMINDER_NS (3600 * NS_PER_S)
enum { NOTICES_PER_S = 10, FRAMES_SHOWN = 5, CLEARLY_WORSE = 2, COUNT_STEP = 10 };

// The incidents that have one type, cause and culprit.
struct problem {
	uint64_t count, next_told_count;
	int64_t told_ns, worst_told_ns;
};

// A process has one standard error, and so one memory of what it has said there.
static struct rate_limit limit = { NOTICES_PER_S, NOTICES_PER_S };
static VEC(struct problem) problems;
static struct map problem_of_hash;

static struct problem *problem_of(const struct incident *incident)
{
	size_t index =
		map_intern(&problem_of_hash, words_problem(incident), &problems, { 0, COUNT_STEP });
	return &problems.items[index];
}

static void say(const struct incident *incident, uint64_t count)
{
	AUTO_FREE char *overrun = words_overrun(incident),
		       *cause = words_cause_and_holder(incident);
	AUTO_FREE char *times = count > 1 ? xasprintf(" (%s times so far)", COUNT(count)) : NULL;
	AUTO_FREE char *line = xasprintf("%s, %s%s", overrun, cause, times ?: "");
	AUTO_FREE char *stack =
		words_stack(&incident->tree, incident->culprit, FRAMES_SHOWN, words_frame);
	notice_with_detail(line, *stack ? stack : NULL);
}

// A hang is always news, since nothing tells how long it will last; and so is its end.
static void announce(void *state, struct incident *incident, const struct run_facts *run)
{
	int64_t now_ns = clock_now_ns();
	struct problem *problem = problem_of(incident);
	uint64_t count = problem->count + 1;
	problem->count += incident->finished;
	if (now_ns - problem->told_ns >= REMINDER_NS)
		problem->worst_told_ns = 0;
	if (incident->elapsed_ns < CLEARLY_WORSE * problem->worst_told_ns &&
	    count < problem->next_told_count && !incident_is_hanging(incident)) {
		NOTICE_ONCE(
			"a problem that recurs is announced again only now and then, or when it is twice as bad; 'perfguard report' has the rest");
	} else if (!rate_limit_take(&limit, now_ns, incident->elapsed_ns)) {
		NOTICE_ONCE(
			"incidents are coming too fast to announce them all; 'perfguard report' has the rest");
	} else {
		say(incident, count);
		problem->told_ns = now_ns;
		problem->worst_told_ns = MAX(problem->worst_told_ns, incident->elapsed_ns);
		if (count >= problem->next_told_count)
			problem->next_told_count *= COUNT_STEP;
	}
}

const struct sink_ops notices_sink = { .announce = announce };
