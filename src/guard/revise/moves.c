#include "guard/revise/moves.h"

#include "binary/patch/sites.h"
#include "guard/revise/fingerprint.h"
#include "guard/revise/match.h"

struct moves moves_find(const struct profile *profile, const struct build_paths *where)
{
	struct moves moves = { profile };
	for (uint32_t i = 0; i < profile->modules.count; i++) {
		struct moved_module *module = vec_extend(&moves.modules, 1);
		AUTO(image_free) struct image *image = builds_open(profile, i, where);
		// A file that cannot be seen from here may yet be there for the program.
		if (!image || module_id_equal(&image->id, &profile->modules.items[i].id))
			continue;
		struct landmark_span old = match_span(&profile->landmarks, i);
		module->image = take(&image);
		module->functions = functions_read(module->image);
		if (old.count)
			module->landmarks =
				fingerprint_functions(module->image, &module->functions, i);
		match_functions(old, match_span(&module->landmarks, i), &moves.pairs);
	}
	return moves;
}

void moves_free(struct moves *moves)
{
	VEC_EACH(module, &moves->modules) {
		image_free(module->image);
		vec_free(&module->functions);
		landmarks_free(&module->landmarks);
		free(module->refusals);
	}
	vec_free(&moves->modules);
	map_free(&moves->pairs);
}

static struct moved_module *module_of(const struct moves *moves, uint64_t key)
{
	return &moves->modules.items[location_of_key(key).module];
}

static struct landmark *successor(const struct moves *moves, const struct landmark *old)
{
	uint64_t key = old ? map_get(&moves->pairs, old->key) : 0;
	return key ? landmarks_find(&module_of(moves, key)->landmarks, key) : NULL;
}

bool moves_function(const struct moves *moves, uint64_t *key)
{
	if (module_of(moves, *key)->image)
		*key = map_get(&moves->pairs, *key);
	return *key != 0;
}

const uint8_t *moves_refusals(struct moved_module *module)
{
	if (!module->refusals)
		module->refusals = sites_check_module(module->image, &module->functions);
	return module->refusals;
}

// An exported function stays in the file even when its callers have all inlined it. And with no
// name to go by, likeness is not enough to patch on: a caller that was found again must agree.
static bool callers_agree(const struct moves *moves, const struct landmark *old,
			  const struct landmark *new)
{
	struct location before = location_of_key(old->key), after = location_of_key(new->key);
	struct landmark_span old_functions = match_span(&moves->profile->landmarks, before.module);
	bool was_called = false, is_called = false, has_witness = false, is_confirmed = false;
	VEC_EACH(caller, &old_functions) {
		if (!u32_set_has(&caller->callees, before.address))
			continue;
		const struct landmark *same = successor(moves, caller);
		was_called = true;
		has_witness |= same != NULL;
		is_confirmed |= same && u32_set_has(&same->callees, after.address);
	}
	VEC_EACH(caller, &moves->modules.items[after.module].landmarks)
		is_called |= u32_set_has(&caller->callees, after.address);
	return (is_called || !was_called) &&
	       (is_confirmed || !has_witness || (old->name && new->name));
}

bool moves_entry(struct moves *moves, struct location *start)
{
	struct moved_module *module = &moves->modules.items[start->module];
	if (!module->image)
		return true;
	const struct landmark *old =
		landmarks_find(&moves->profile->landmarks, location_key(*start));
	const struct landmark *new = successor(moves, old);
	if (!new || moves_refusals(module)[new - module->landmarks.items] != SITE_OK ||
	    !callers_agree(moves, old, new))
		return false;
	*start = location_of_key(new->key);
	return true;
}

// One call in both builds. In a module that has not changed, the two are the same, and may be NULL.
struct moved_call {
	const struct landmark_call *old, *new;
	const struct landmark *holder; // The old one.
};

// A call may end its function, and then returns to just past it.
static const struct landmark *holder_of(const struct moves *moves, struct location returns_to)
{
	return landmarks_around(&moves->profile->landmarks, location_key(returns_to) - 1);
}

// Also rewrites the place.
static bool move_call(const struct moves *moves, struct location *returns_to,
		      struct moved_call *out)
{
	const struct landmark *old = holder_of(moves, *returns_to);
	*out = (struct moved_call){ .holder = old };
	for (size_t i = 0; old && i < old->calls.count; i++)
		if (old->calls.items[i].returns_to == returns_to->address)
			out->old = out->new = &old->calls.items[i];
	const struct image *image = moves->modules.items[returns_to->module].image;
	if (!image)
		return true;
	struct landmark *new = successor(moves, old);
	if (!new || !out->old)
		return false;
	fingerprint_frame_sizes(image, new);
	out->new = match_call(old, out->old, new, &moves->pairs);
	if (out->new)
		returns_to->address = out->new->returns_to;
	return out->new != NULL;
}

bool moves_site(const struct moves *moves, struct location *returns_to)
{
	struct moved_call call;
	return !returns_to->address || move_call(moves, returns_to, &call);
}

static int64_t largest_frame(const struct landmark *landmark)
{
	int64_t largest = 0;
	VEC_EACH(call, &landmark->calls)
		largest = MAX(largest, call->frame_size);
	return largest;
}

// Where a wait lies deep in the C library, as that of stdio does, one step of a rule spans the
// frames that were not traced, and also that of the program's function that called them.
static bool add_hidden_growth(const struct moves *moves, struct location outer,
			      const struct moved_call *outer_call, int64_t *distance)
{
	const struct image *image = moves->modules.items[outer.module].image;
	if (!image || outer_call->old->import)
		return true;
	outer.address = outer_call->old->callee;
	const struct landmark *old =
		landmarks_find(&moves->profile->landmarks, location_key(outer));
	struct landmark *new = successor(moves, old);
	if (!new)
		return false;
	fingerprint_frame_sizes(image, new);
	*distance += largest_frame(new) - largest_frame(old);
	return true;
}

static bool move_frames(const struct moves *moves, struct wait_rule *wait)
{
	enum { DEEPEST_FRAME = 1 << 19 };
	const struct wait_rule old = *wait;
	struct moved_call calls[MAX_WAIT_FRAMES];
	for (unsigned i = 0; i < old.frame_count; i++)
		if (!move_call(moves, &wait->frames[i].returns_to, &calls[i]))
			return false;
	for (unsigned i = 1; i < old.frame_count; i++) {
		const struct moved_call *inner = &calls[i - 1];
		int64_t learned = (int64_t)old.frames[i].offset - old.frames[i - 1].offset;
		int64_t distance = learned;
		if (inner->new != inner->old && inner->old->frame_size && inner->new->frame_size)
			distance += (int64_t)inner->new->frame_size - inner->old->frame_size;
		else if (inner->new != inner->old &&
			 successor(moves, inner->holder)->shape != inner->holder->shape)
			return false;
		bool hides_frames =
			old.frames[i - 1].returns_to.module != old.frames[i].returns_to.module &&
			!(inner->old && inner->old->frame_size == learned);
		if (hides_frames &&
		    !add_hidden_growth(moves, wait->frames[i].returns_to, &calls[i], &distance))
			return false;
		if (distance <= 0 || wait->frames[i - 1].offset + distance > DEEPEST_FRAME)
			return false;
		wait->frames[i].offset = wait->frames[i - 1].offset + distance;
	}
	return true;
}

static void add_calls_of(const struct landmark *function, uint32_t import, u32_vec *sites)
{
	VEC_EACH(call, &function->calls)
		if (call->import == import)
			vec_push(sites, call->returns_to);
}

// Inlining may have added a frame or removed one. A unit does not wait in its loop's own call of
// epoll, so that call alone will do, if the rule's functions and their callees have just one.
static bool move_epoll(const struct moves *moves, struct wait_rule *wait)
{
	struct location first = wait->frames[0].returns_to;
	struct moved_call call;
	move_call(moves, &first, &call);
	if (call_traits(wait->call)->fds != FDS_EPOLL || !call.old || !call.old->import)
		return false;
	AUTO_VEC u32_vec sites = { 0 };
	for (unsigned i = 0;
	     i < wait->frame_count && wait->frames[i].returns_to.module == first.module; i++) {
		const struct landmark *new =
			successor(moves, holder_of(moves, wait->frames[i].returns_to));
		if (!new)
			continue;
		add_calls_of(new, call.old->import, &sites);
		VEC_EACH(address, &new->callees) {
			uint64_t key = location_key((struct location){ first.module, *address });
			add_calls_of(landmarks_find(&module_of(moves, key)->landmarks, key),
				     call.old->import, &sites);
		}
	}
	u32_vec_make_set(&sites);
	if (sites.count != 1)
		return false;
	wait->frame_count = 1;
	wait->frames[0].returns_to.address = sites.items[0];
	return true;
}

bool moves_wait(const struct moves *moves, struct wait_rule *wait)
{
	const struct wait_rule old = *wait;
	if (move_frames(moves, wait))
		return true;
	*wait = old;
	return move_epoll(moves, wait);
}

char *moves_relabel(const struct moves *moves, struct location at, char *old)
{
	const struct moved_module *module = &moves->modules.items[at.module];
	const struct landmark *new = landmarks_around(&module->landmarks, location_key(at));
	if (!new)
		return old;
	free(old);
	return builds_label(module->image->path, new->name, new->key);
}
