#include "report/input/waiters.h"

#include "base/text.h"

struct incident_span {
	int64_t start_ns, end_ns, id, run;
	bool waits_for_lock;
};

typedef VEC(struct incident_span) span_vec;

static bool is_lock_call(const char *call)
{
	static const char *const calls[] = { "futex", "semop", "semtimedop", "flock", "fcntl" };
	return call && TEXT_INDEX(call, calls) >= 0;
}

static void add_overrun(struct incident **incident, void *overruns)
{
	const struct incident *it = *incident;
	vec_push((span_vec *)overruns,
		 { it->time_ns, it->time_ns + it->elapsed_ns, it->id, it->run,
		   it->cause == CAUSE_BLOCKED && is_lock_call(it->blocked_in) });
}

static void drop_ended(span_vec *running, int64_t now_ns)
{
	vec_keep_if(overrun, running, overrun->end_ns > now_ns);
}

// The holder's end is what releases the waiter, so the two ends lie close together.
static const struct incident_span *holder_for(const struct incident_span *waiter,
					      const span_vec *running)
{
	const struct incident_span *best = NULL;
	int64_t least_gap_ns = (waiter->end_ns - waiter->start_ns) / 2;
	VEC_EACH(holder, running) {
		int64_t gap_ns = llabs(holder->end_ns - waiter->end_ns);
		if (holder->run == waiter->run && gap_ns < least_gap_ns) {
			best = holder;
			least_gap_ns = gap_ns;
		}
	}
	return best;
}

static int earliest_first(const void *left, const void *right)
{
	const struct incident_span *a = left, *b = right;
	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->id, b->id);
}

struct error *waiters_find(const struct store *store, struct map *holder_of_waiter)
{
	AUTO_VEC span_vec overruns = { 0 };
	struct error *err = store_each_incident(store, EVIDENCE_NONE, NULL, add_overrun, &overruns);
	if (err)
		return err;
	vec_sort(&overruns, earliest_first);
	AUTO_VEC span_vec running = { 0 }; // Those that could hold a lock at the time reached.
	VEC_EACH(next, &overruns) {
		if (!next->waits_for_lock) {
			vec_push(&running, *next);
			continue;
		}
		drop_ended(&running, next->start_ns);
		const struct incident_span *holder = holder_for(next, &running);
		if (holder)
			*map_at(holder_of_waiter, next->id) = holder->id;
	}
	return NULL;
}
