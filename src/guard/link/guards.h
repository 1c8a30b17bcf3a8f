// Puts a profile on the board: its rules, and a plan for each of its modules. Agents take them up
// once the caller changes the board's phase.
#pragma once
#include "binary/patch/plan.h"
#include "guard/link/shmem.h"
#include "model/profile/profile.h"

// `executable` is a path at which the profile's program may be found, if it has moved; or NULL.
// A module whose file has changed is left alone, with a notice, unless the loops depend on it.
// Without `judges`, units are timed but none overruns.
MUST_CHECK struct error *guards_post(struct shmem *shmem, const struct profile *profile,
				     const char *executable, bool judges);
// For a profile that was posted without `judges`, and now has its thresholds.
void guards_start_judging(struct shmem *shmem, const struct profile *profile);
// The markers and guards that lie in one module. They are the caller's, even after an error.
MUST_CHECK struct error *guards_list(const struct profile *profile, uint32_t module,
				     struct image *image, patch_vec *out);
