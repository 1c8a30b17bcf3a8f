// Judges the requests whose replies came in a later turn, and which no unit's incident explains.
#pragma once
#include "guard/request/kept.h"
#include "guard/watch/pending.h"

// The kind by which it is judged, or NULL if nothing shows that it should have been quicker.
const struct profile_kind *late_find_kind(const struct profile *profile,
					  const struct timed_request *timed);
// `overrun_ns` is how much of its time its process spent in units that overran.
void late_judge(struct pending_context *context, struct timed_request *timed, int64_t overrun_ns);
