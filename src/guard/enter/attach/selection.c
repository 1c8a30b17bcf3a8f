#include "guard/enter/attach/selection.h"

#include "base/proc.h"

enum {
	MOST_PLACES = 15,
	// Where workers take turns, the last to have served will be the last to serve again. So a
	// place changes hands only for a worker that keeps being much busier.
	TAKEOVER_ROUNDS = 3,
	TAKEOVER_FACTOR = 4,
	BACKGROUND_ROUNDS = 6,
};

void selection_add(struct selection *selection, pid_t pid)
{
	vec_push(&selection->candidates, { pid, .cpu_ns = proc_cpu_ns(pid) });
}

static bool has_served(const struct shmem *shmem, pid_t pid)
{
	for (uint32_t i = 0, used = shmem_slots_used(shmem); i < used; i++)
		if (shmem->slots.slots[i].pid == pid && shmem->slots.slots[i].has_served)
			return true;
	return false;
}

void selection_measure(struct selection *selection, const struct shmem *shmem)
{
	size_t kept = 0;
	VEC_EACH(candidate, &selection->candidates) {
		int64_t cpu_ns = proc_cpu_ns(candidate->pid);
		if (cpu_ns < candidate->cpu_ns || cpu_ns < 0)
			continue;
		candidate->used_ns += cpu_ns - candidate->cpu_ns;
		candidate->active_rounds += cpu_ns > candidate->cpu_ns;
		candidate->cpu_ns = cpu_ns;
		if (candidate->is_traced && candidate->active_rounds >= BACKGROUND_ROUNDS)
			candidate->is_background = !has_served(shmem, candidate->pid);
		selection->candidates.items[kept++] = *candidate;
	}
	selection->candidates.count = kept;
}

size_t selection_places(const struct shmem *shmem)
{
	size_t processes = TRACE_BUDGET_BYTES / MAX(shmem->trace_cost_bytes, 1);
	return MIN(MAX(processes, FEWEST_TRACED_PROCESSES) - 1, MOST_PLACES);
}

// One that took no request may yet, so it still comes before those that do nothing at all.
static int64_t rank(const struct candidate *candidate)
{
	return candidate->is_background ? MIN(candidate->used_ns, 1) : candidate->used_ns;
}

static int best_first(const void *left, const void *right)
{
	return COMPARE(rank(right), rank(left));
}

static bool displaces(const struct candidate *challenger, const struct candidate *incumbent)
{
	if (incumbent->is_background && !challenger->is_background)
		return true;
	return challenger->active_rounds >= TAKEOVER_ROUNDS &&
	       rank(challenger) > TAKEOVER_FACTOR * rank(incumbent);
}

static struct candidate *find_weakest_traced(const struct selection *selection)
{
	struct candidate *weakest = NULL;
	VEC_EACH(candidate, &selection->candidates)
		weakest = candidate->is_traced ? candidate : weakest;
	return weakest;
}

struct selection_changes selection_choose(struct selection *selection, size_t places)
{
	struct selection_changes changes = { 0 };
	bool all_fit = selection->candidates.count <= places;
	size_t traced = 0;
	VEC_EACH(candidate, &selection->candidates)
		traced += candidate->is_traced;
	vec_sort(&selection->candidates, best_first);
	VEC_EACH(candidate, &selection->candidates) {
		if (candidate->is_traced || (!all_fit && !candidate->used_ns))
			continue;
		struct candidate *incumbent =
			traced < places ? NULL : find_weakest_traced(selection);
		if (incumbent && (incumbent < candidate || !displaces(candidate, incumbent)))
			break;
		if (incumbent) {
			incumbent->is_traced = false;
			vec_push(&changes.to_leave, incumbent->pid);
		}
		traced += !incumbent;
		candidate->is_traced = true;
		vec_push(&changes.to_trace, candidate->pid);
	}
	for (size_t i = 0; changes.to_trace.count && i < selection->candidates.count; i++)
		selection->candidates.items[i].used_ns =
			selection->candidates.items[i].active_rounds = 0;
	return changes;
}
