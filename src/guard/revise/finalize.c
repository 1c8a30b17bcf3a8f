#include "guard/revise/finalize.h"

#include "guard/revise/fingerprint.h"
#include "guard/revise/match.h"

enum { MOST_CALLERS = 8 }; // More, and they say little about the function.

enum landmark_role {
	NEIGHBOUR = 1, // Kept only so that others can be found.
	MENTIONED = 2,
	PINNED = 4, // A guard, a home or a marker's callee.
	HOLDS_SITE = 8,
};

struct selection {
	landmark_vec all;
	uint8_t *roles;
};

static struct landmark *choose(struct selection *selection, uint64_t key, enum landmark_role role)
{
	struct landmark *landmark = landmarks_around(&selection->all, key);
	if (landmark)
		selection->roles[landmark - selection->all.items] |= role;
	return landmark;
}

static void choose_functions(struct selection *selection, const profile_function_vec *functions)
{
	VEC_EACH(function, functions)
		choose(selection, location_key(function->start), PINNED);
}

static void choose_site(struct selection *selection, struct location returns_to)
{
	if (!returns_to.address)
		return;
	const struct landmark *holder = choose(selection, location_key(returns_to) - 1, HOLDS_SITE);
	if (!holder)
		return;
	VEC_EACH(call, &holder->calls) {
		struct location callee = { returns_to.module, call->callee };
		if (call->returns_to == returns_to.address)
			choose(selection, location_key(callee), HOLDS_SITE);
	}
}

static void choose_mentioned(struct selection *selection, const struct profile *profile)
{
	choose_functions(selection, &profile->guards);
	VEC_EACH(loop, &profile->loops) {
		choose_functions(selection, &loop->homes);
		VEC_EACH(marker, &loop->markers) {
			choose_functions(selection, &marker->callees);
			choose_site(selection, marker->returns_to);
		}
		VEC_EACH(wait, &loop->waits)
			for (unsigned i = 0; i < wait->frame_count; i++)
				choose_site(selection, wait->frames[i].returns_to);
	}
	VEC_EACH(type, &profile->types)
		VEC_EACH(key, &type->functions)
			choose(selection, *key, MENTIONED);
	VEC_EACH(key, &profile->waiting_code)
		choose(selection, *key, MENTIONED);
}

static void choose_neighbours(struct selection *selection, uint32_t module)
{
	AUTO_FREE uint32_t *callers = xcalloc(selection->all.count, sizeof(*callers));
	VEC_EACH(caller, &selection->all) {
		VEC_EACH(address, &caller->callees) {
			uint64_t key = location_key((struct location){ module, *address });
			size_t callee = landmarks_find(&selection->all, key) - selection->all.items;
			if (selection->roles[caller - selection->all.items] >= PINNED)
				choose(selection, key, NEIGHBOUR);
			if (selection->roles[callee] >= PINNED && callers[callee]++ < MOST_CALLERS)
				choose(selection, caller->key, NEIGHBOUR);
		}
	}
}

// Moves the chosen ones out of the module's landmarks.
static void keep_chosen(struct selection *selection, const struct image *image, uint32_t module,
			landmark_vec *kept)
{
	for (size_t i = 0; i < selection->all.count; i++)
		if (selection->roles[i])
			vec_push(kept, selection->all.items[i]);
	struct landmark_span chosen = match_span(kept, module);
	match_find_rivals(chosen, match_span(&selection->all, module));
	VEC_EACH(landmark, &chosen) {
		size_t index = vec_count_up_to(&selection->all, landmark->key) - 1;
		selection->all.items[index] = (struct landmark){ landmark->key };
		if (selection->roles[index] & HOLDS_SITE)
			fingerprint_frame_sizes(image, landmark);
		else
			vec_free(&landmark->calls);
		vec_keep_if(
			address, &landmark->callees,
			landmarks_find(kept, location_key((struct location){ module, *address })));
	}
}

// To decode a module takes a while, so a bare list of its functions first shows if there is need.
static bool mentions_any(const struct profile *profile, const function_vec *functions,
			 uint32_t module)
{
	AUTO_FREE uint8_t *roles = xcalloc(functions->count, sizeof(*roles));
	struct selection selection = { .roles = roles };
	VEC_EACH(function, functions) {
		struct location start = { module, function->start };
		vec_push(&selection.all, { location_key(start), .size = function->size });
	}
	choose_mentioned(&selection, profile);
	vec_free(&selection.all);
	for (size_t i = 0; i < functions->count; i++)
		if (roles[i])
			return true;
	return false;
}

static void add_landmarks(const struct profile *profile, const struct image *image, uint32_t module,
			  landmark_vec *kept)
{
	AUTO_VEC function_vec functions = functions_read(image);
	if (!mentions_any(profile, &functions, module))
		return;
	AUTO_FREE uint8_t *roles = xcalloc(functions.count, sizeof(*roles));
	struct selection selection = { fingerprint_functions(image, &functions, module), roles };
	choose_mentioned(&selection, profile);
	choose_neighbours(&selection, module);
	keep_chosen(&selection, image, module, kept);
	landmarks_free(&selection.all);
}

void finalize_landmarks(struct profile *profile, const struct build_paths *where)
{
	landmark_vec kept = { 0 };
	for (uint32_t module = 0; module < profile->modules.count; module++) {
		AUTO(image_free) struct image *image = builds_open(profile, module, where);
		if (image && module_id_equal(&image->id, &profile->modules.items[module].id)) {
			add_landmarks(profile, image, module, &kept);
			continue;
		}
		struct landmark_span old = match_span(&profile->landmarks, module);
		VEC_EACH(landmark, &old) {
			vec_push(&kept, *landmark);
			*landmark = (struct landmark){ landmark->key };
		}
	}
	landmarks_free(&profile->landmarks);
	profile->landmarks = kept;
}

void finalize_profile(struct profile *profile, const struct build_paths *where)
{
	VEC_EACH(type, &profile->types) {
		type->learned_name = type->learned_name ?: xstrdup(type->name);
		type->learned_threshold_ns =
			type->learned_threshold_ns ?: type->timing.threshold_ns;
	}
	finalize_landmarks(profile, where);
}
