#include "guard/watch/late.h"

#include "base/clock.h"
#include "base/proc.h"

// A long poll outlasts training, so it is the likeliest request to be both new and this slow.
#define NEW_LONG_POLL_NS (5 * NS_PER_S)

const struct profile_kind *late_find_kind(const struct profile *profile,
					  const struct timed_request *timed)
{
	const struct profile_kind *kind =
		profile_find_kind(&profile->request_kinds, timed->kind.own);
	if (!kind && timed->elapsed_ns < NEW_LONG_POLL_NS)
		kind = profile_find_kind(&profile->request_kinds, timed->kind.family);
	return kind && kind->threshold_ns ? kind : NULL;
}

static const char *explain_no_stack(const struct timed_request *timed)
{
	return timed->is_handed_over ? "the request passed between threads, and no unit was slow"
				     : "the request waited between turns, and no unit was slow";
}

static void split_time(const struct pending_context *context, const struct timed_request *timed,
		       struct incident *incident)
{
	int64_t waited_ns = timed->elapsed_ns - timed->own_ns - timed->queued_ns;
	int64_t still_ns = pending_overslept_ns(context, timed->start_ns, timed->elapsed_ns);
	incident->queued_ns = timed->queued_ns;
	incident->split_ns[CAUSE_ON_CPU] = timed->own_ns;
	incident->split_ns[CAUSE_BLOCKED] = MAX(waited_ns - still_ns, 0);
	incident->split_ns[CAUSE_PREEMPTED] = MIN(still_ns, waited_ns);
	if (timed->elapsed_ns - still_ns < incident->threshold_ns)
		incident->cause = still_ns >= FROZEN_NS ? CAUSE_STOPPED : CAUSE_PREEMPTED;
	else
		incident->cause =
			2 * timed->own_ns > timed->elapsed_ns ? CAUSE_ON_CPU : CAUSE_BLOCKED;
}

void late_judge(struct pending_context *context, struct timed_request *timed, int64_t overrun_ns)
{
	const struct profile *profile = context->inspector.profile;
	const struct profile_kind *kind = late_find_kind(profile, timed);
	if (!kind || timed->class || timed->elapsed_ns - overrun_ns < kind->threshold_ns)
		return;
	if (!rate_limit_take(&context->budget.replies, clock_now_ns(), timed->elapsed_ns)) {
		context->unstored++;
		return;
	}
	struct incident *incident = incident_new();
	struct proc_stat stat;
	incident->time_ns = clock_unix_ns(timed->start_ns);
	incident->pid = timed->pid;
	incident->tid = timed->tid;
	incident->thread =
		proc_read_stat(timed->pid, timed->tid, &stat) ? xstrdup(stat.name) : NULL;
	incident->request = request_copy(&timed->request);
	incident->type = xstrdup(REPLY_NAME);
	incident->kind = timed->kind.own;
	incident->usual_ns = kind->median_ns;
	incident->threshold_ns = kind->threshold_ns;
	incident->elapsed_ns = timed->elapsed_ns;
	incident->finished = true;
	incident->no_stack = xstrdup(explain_no_stack(timed));
	split_time(context, timed, incident);
	bool names_peers = context->inspector.names_peers;
	incident->peer = names_peers ? take(&timed->client) : NULL;
	if (timed->back_end)
		incident->blocked_on = names_peers ? take(&timed->back_end) : xstrdup("a socket");
	recorder_add(context->recorder,
		     &(struct raw_incident){ ++context->last_serial, incident, .class = CLASS_REPLY,
					     .is_final = true });
}
