// Carries a profile over to new builds of its modules, and drops what is not surely found again.
#pragma once
#include "guard/revise/builds.h"
#include "guard/revise/changes.h"

// Rewrites the profile for the files as they are now, and adds to `changes` only if any differs.
// It fails if no loop is left, and the profile is then fit only to be freed. Call
// finalize_landmarks before saving the result.
MUST_CHECK struct error *carry_profile(struct profile *profile, const struct build_paths *where,
				       change_vec *changes);
// Likewise for a command that is about to guard: a notice says what was carried and what was lost.
MUST_CHECK struct error *carry_with_notice(struct profile *profile,
					   const struct build_paths *where);
