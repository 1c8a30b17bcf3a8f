#include "report/waiters.h"

struct interval {
	uint64_t start_ns;
	int64_t end_ns, id, run;
	bool waits_for_lock;
};

typedef VEC(struct interval) interval_vec;

static bool is_lock_call(const char *call)
{
	static const char *const calls[] = { "futex", "semop", "semtimedop", "flock", "fcntl" };
	for (size_t i = 0; call && i < LENGTH(calls); i++)
		if (strcmp(call, calls[i]) == 0)
			return true;
	return false;
}

static void add_interval(struct incident **incident, void *intervals)
{
	const struct incident *it = *incident;
	vec_push((interval_vec *)intervals,
		 { it->time_ns, it->time_ns + it->elapsed_ns, it->id, it->run,
		   it->cause == CAUSE_BLOCKED && is_lock_call(it->blocked_in) });
}

struct error *waiters_find(const struct store *store, struct map *at_fault)
{
	AUTO_VEC interval_vec intervals = { 0 };
	struct error *err = store_each_incident(store, false, add_interval, &intervals);
	if (err)
		return err;
	vec_sort(&intervals, compare_u64);
	AUTO_VEC interval_vec running = { 0 }; // Those that could hold a lock at the time reached.
	VEC_EACH(next, &intervals) {
		const struct interval *best = NULL;
		size_t kept = 0;
		VEC_EACH(earlier, &running)
			if (earlier->end_ns > (int64_t)next->start_ns)
				running.items[kept++] = *earlier;
		running.count = kept;
		int64_t length = next->end_ns - (int64_t)next->start_ns;
		// The holder's end is what releases the waiter, so the two ends lie close together.
		VEC_EACH(holder, &running)
			if (next->waits_for_lock && holder->run == next->run &&
			    llabs(holder->end_ns - next->end_ns) < length / 2 &&
			    (!best || llabs(holder->end_ns - next->end_ns) <
					      llabs(best->end_ns - next->end_ns)))
				best = holder;
		if (best)
			*map_at(at_fault, next->id) = best->id;
		if (!next->waits_for_lock)
			vec_push(&running, *next);
	}
	return NULL;
}
