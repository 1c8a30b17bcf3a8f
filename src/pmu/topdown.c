#include "pmu/topdown.h"

// No counter has these codes: the kernel makes them up for the slots and their eight shares.
enum { SLOTS = 0x0400, FIRST_SHARE = 0x8000, SHARE_NUMBER = 0x0700 };

#define SHARES "topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound"

const char *topdown_group(const char *pmu)
{
	if (pmu_has_event(pmu, "topdown-be-bound"))
		return pmu_has_event(pmu, "slots") ? "{slots," SHARES "}:W" : "{" SHARES "}:W";
	// Before Ice Lake, a core's two threads share their slots, unless hyper-threading is off.
	struct event_code slots;
	if (!pmu_has_event(pmu, "topdown-total-slots") ||
	    error_discard(pmu_encode(pmu, "topdown-total-slots", &slots)) ||
	    pmu_counts_whole_core(slots.type, slots.config[0]))
		return NULL;
	return "{topdown-total-slots,topdown-slots-issued,topdown-slots-retired,"
	       "topdown-fetch-bubbles,topdown-recovery-bubbles}:W";
}

// Or 0, if it is no raw event there.
static uint64_t code_on_big_cores(const struct event *event)
{
	if (!event->variant_count)
		return event->attr.type == PERF_TYPE_RAW ? event->attr.config : 0;
	const struct event_variant *big = &event->variants[0];
	return big->exists && big->code.type == PERF_TYPE_RAW ? big->code.config[0] : 0;
}

static bool lacks_leader(const struct event *members, size_t size)
{
	bool has_share = false;
	for (size_t i = 0; i < size; i++)
		has_share |= (code_on_big_cores(&members[i]) & ~SHARE_NUMBER) == FIRST_SHARE;
	return has_share && code_on_big_cores(members) != SLOTS;
}

// The shares are of whatever their leader counts, so both must cover the same privilege levels.
static bool can_lead(const struct event *leader, const struct event *share)
{
	return code_on_big_cores(leader) == SLOTS &&
	       leader->attr.exclude_user == share->attr.exclude_user &&
	       leader->attr.exclude_kernel == share->attr.exclude_kernel;
}

// False on a CPU that has no such event.
static bool append_leader(event_vec *events, const struct event *share)
{
	if (error_discard(events_parse("slots", events)))
		return false;
	struct event *leader = vec_last(events);
	leader->is_implied = true;
	leader->names_privilege = share->names_privilege;
	leader->attr.exclude_user = share->attr.exclude_user;
	leader->attr.exclude_kernel = share->attr.exclude_kernel;
	return true;
}

void topdown_add_leaders(event_vec *events)
{
	AUTO_VEC event_vec given = *events;
	*events = (event_vec){ 0 };
	size_t leader = 0; // Of the last group so far.
	for (size_t first = 0, size; first < given.count; first += size) {
		size = events_group_size(&given, first);
		struct event *members = &given.items[first];
		bool needs_leader = lacks_leader(members, size);
		if (needs_leader && events->count && can_lead(&events->items[leader], members)) {
			members->joins_previous = true;
		} else {
			leader = events->count;
			members->joins_previous = needs_leader && append_leader(events, members);
		}
		memcpy(vec_extend(events, size), members, size * sizeof(*members));
	}
}
