#include "guard/learn/kinds.h"

#define LONG_POLL_NS (NS_PER_S / 2)
enum {
	MOST_SAMPLES = 16384,
	FEWEST_QUICK_SAMPLES = 5,
	MARGIN = 3,
	ONE_STALL_IN = 50, // A kind that is slow less often than this is quick, and met a stall.
};

void kinds_free(struct kinds *kinds)
{
	VEC_EACH(times, &kinds->seen)
		vec_free(&times->elapsed_ns);
	vec_free(&kinds->seen);
	map_free(&kinds->index_of_hash);
}

bool kinds_may_exist(const struct profile *profile, const struct shmem *shmem)
{
	bool has_helpers = profile->loops.count > 1 || shmem->slots.header->has_back_end;
	VEC_EACH(loop, &profile->loops)
		if (loop->rule.follows_requests || (loop->rule.starts_at_wait && has_helpers))
			return true;
	return false;
}

static void add_time(struct kinds *kinds, uint64_t hash, int64_t elapsed_ns)
{
	if (kinds->seen.count == MOST_REQUEST_KINDS && !map_get(&kinds->index_of_hash, hash))
		return;
	size_t index = map_intern(&kinds->index_of_hash, hash, &kinds->seen, { hash });
	u64_vec *times = &kinds->seen.items[index].elapsed_ns;
	if (times->count < MOST_SAMPLES)
		vec_push(times, elapsed_ns);
}

void kinds_add(struct kinds *kinds, struct request_kind kind, int64_t elapsed_ns)
{
	if (!kind.own)
		return;
	add_time(kinds, kind.family, elapsed_ns);
	add_time(kinds, kind.own, elapsed_ns);
}

kind_vec kinds_conclude(struct kinds *kinds, int64_t floor_ns)
{
	kind_vec all = { 0 };
	int64_t lowest_ns = REPLY_FLOORS * floor_ns;
	VEC_EACH(kind, &kinds->seen) {
		u64_vec *times = &kind->elapsed_ns;
		vec_sort(times, compare_u64);
		int64_t slow_ns =
			(int64_t)times->items[times->count - 1 - times->count / ONE_STALL_IN];
		// One slow reply is enough to excuse its kind, but one quick one does not convict
		// it.
		if (slow_ns < lowest_ns && times->count < FEWEST_QUICK_SAMPLES)
			continue;
		vec_push(&all, { kind->hash, (int64_t)times->items[times->count / 2],
				 slow_ns >= LONG_POLL_NS ? 0 : MAX(MARGIN * slow_ns, lowest_ns) });
	}
	vec_sort(&all, compare_u64);
	return all;
}
