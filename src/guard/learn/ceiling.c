#include "guard/learn/ceiling.h"

void ceiling_apply(struct profile *profile, int64_t ceiling_ns)
{
	if (!ceiling_ns)
		return;
	profile->floor_ns = MIN(profile->floor_ns, ceiling_ns);
	VEC_EACH(loop, &profile->loops)
		loop->untyped_threshold_ns = MIN(loop->untyped_threshold_ns, ceiling_ns);
	VEC_EACH(type, &profile->types)
		type->timing.threshold_ns = MIN(type->timing.threshold_ns, ceiling_ns);
}
