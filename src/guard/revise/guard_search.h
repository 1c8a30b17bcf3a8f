// Finds the functions on an incident's stack at which a guard could tell it from ordinary units.
#pragma once
#include "base/map.h"
#include "binary/elf/functions.h"
#include "guard/revise/builds.h"
#include "model/incident.h"

struct checked_file {
	struct module_id id;
	struct image *image; // NULL if that build is not here.
	function_vec functions;
	uint8_t *refusals;
};

// Fill in the first two, and zero the rest.
struct guard_search {
	const struct profile *profile;
	const struct build_paths *where;
	bool lacked_file, found_only_seldom_run; // In the latest search.
	// Remembered from one incident to the next.
	VEC(struct checked_file) files;
	struct map usual_callees;
};

void guard_search_clear(struct guard_search *search);

// The loop whose function is on the incident's stack, or else the first.
uint32_t guard_search_loop(const struct profile *profile, const struct incident *incident);
// Its location_key, or 0 if the profile does not have its module.
uint64_t guard_search_key(const struct profile *profile, const struct call_tree *tree,
			  const struct frame *frame);
// The frames, outermost first, that were entered within the unit, that are safe to patch, and that
// its type never ran; or failing that, seldom ran. A negative type stands for all that were
// learned. The result is the caller's.
u32_vec guard_search_find(struct guard_search *search, const struct incident *incident, int type);
