// An interpreter's unit is judged by the kind of request that it serves, which we must read.
#pragma once
#include "guard/inspect/inspection.h"
#include "guard/request/kept.h"

struct unit_kind {
	uint64_t hash; // The request's own; or KIND_UNREAD; or 0 until we have looked.
	const struct profile_kind *learned; // That, or else its family; or NULL.
};

// These read the thread's memory, so it must be ours. They also give the inspection its request.
struct unit_kind kind_of_running(struct inspection *inspection);
struct unit_kind kind_of_ended(struct inspection *inspection, struct unit_kind so_far,
			       const struct overrun *overrun);
int64_t kind_highest_threshold_ns(const struct profile *profile); // Of those that have one.
// A runtime that frees its heap before it exits may take seconds, but owes nobody a reply.
bool kind_is_shut_down(const struct unit_kind *kind, const struct inspection *inspection);
void kind_describe(const struct unit_kind *kind, struct incident *incident); // After its request.
