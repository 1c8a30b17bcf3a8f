#include "guard/revise/accept.h"

#include "base/statistics.h"
#include "base/text.h"
#include "guard/revise/guard_search.h"

#include <inttypes.h>
#include <math.h>

enum { MARGIN = 2 }; // Of a threshold, over the longest incident that was accepted.

struct declined {
	uint64_t key;
	size_t change, others;
};

struct acceptor {
	struct profile *profile;
	const struct history *history;
	const struct accept_options *options;
	change_vec *changes;
	struct guard_search search;
	bool *is_settled; // For each overrun.
	bool is_threshold_reported[MAX_TYPES];
	VEC(struct declined) declined;
	int64_t unaccepted_backlog_ns; // The shortest.
};

// The overruns of one type that ran one function, all of which a guard there would take.
struct overrun_group {
	int32_t frame; // In the first one's tree.
	uint64_t function;
	struct distribution accepted_ns;		  // There is at least one.
	const struct overrun_record *shortest_unaccepted; // Or NULL.
};

static bool is_in_group(const struct overrun_record *overrun, const struct overrun_record *first,
			uint64_t function)
{
	return overrun->type == first->type && !overrun->is_backlog &&
	       u64_set_has(&overrun->functions, function);
}

static struct overrun_group find_group(const struct history *history,
				       const struct overrun_record *first, int32_t frame)
{
	const struct call_tree *tree = &first->accepted->tree;
	struct overrun_group group = { frame,
				       history_function_key(tree, &tree->frames.items[frame]) };
	AUTO_VEC number_vec accepted_ns = { 0 };
	VEC_EACH(overrun, &history->overruns) {
		if (overrun != first && !is_in_group(overrun, first, group.function))
			continue;
		if (overrun->accepted)
			vec_push(&accepted_ns, (double)overrun->elapsed_ns);
		else if (!group.shortest_unaccepted ||
			 overrun->elapsed_ns < group.shortest_unaccepted->elapsed_ns)
			group.shortest_unaccepted = overrun;
	}
	group.accepted_ns = distribution_of(accepted_ns.items, accepted_ns.count);
	return group;
}

// A threshold above the one time and below the other, or 0 if there is none.
static int64_t threshold_between(int64_t accepted_ns, int64_t unaccepted_ns)
{
	if (accepted_ns >= LONGEST_LATENCY_NS / 4)
		return 0;
	int64_t room_ns = MIN((unaccepted_ns - accepted_ns) / 2, (MARGIN - 1) * accepted_ns);
	return room_ns > 0 ? accepted_ns + room_ns : 0;
}

static int64_t threshold_of_group(const struct overrun_group *group)
{
	const struct overrun_record *unaccepted = group->shortest_unaccepted;
	return threshold_between(llround(group->accepted_ns.most),
				 unaccepted ? unaccepted->elapsed_ns : INT64_MAX);
}

// The outermost function runs least often, but a deeper one may keep out more of the unaccepted.
static struct overrun_group choose_group(const struct history *history,
					 const struct overrun_record *first, const u32_vec *frames)
{
	struct overrun_group best = find_group(history, first, (int32_t)frames->items[0]);
	for (size_t i = 1; i < frames->count && best.shortest_unaccepted; i++) {
		struct overrun_group group = find_group(history, first, (int32_t)frames->items[i]);
		bool is_better = !group.shortest_unaccepted ||
				 threshold_of_group(&group) > threshold_of_group(&best);
		if (is_better)
			best = group;
	}
	return best;
}

static const char *type_name(const struct acceptor *acceptor, const struct overrun_record *overrun)
{
	if (overrun->type < 0 || !acceptor->profile->types.items)
		return overrun->accepted->type;
	return acceptor->profile->types.items[overrun->type].name;
}

// Incidents come longest first, and only the first that is declined for a reason is reported.
static bool is_first_declined(struct acceptor *acceptor, const struct overrun_record *overrun,
			      const char *topic, const char *format)
{
	uint64_t key = hash_mix_text(0, type_name(acceptor, overrun) ?: "");
	key = hash_mix_text(hash_mix_text(key, topic), format);
	VEC_EACH(earlier, &acceptor->declined) {
		if (earlier->key == key) {
			earlier->others++;
			return false;
		}
	}
	vec_push(&acceptor->declined, { key, acceptor->changes->count });
	return true;
}

// `topic` is whatever sets two reasons with one format apart.
#define DECLINE(acceptor, overrun, topic, format, ...)                                            \
	do {                                                                                      \
		if (is_first_declined(acceptor, overrun, topic, format))                          \
			changes_add((acceptor)->changes, CHANGE_NOT_ACCEPTED,                     \
				    type_name(acceptor, overrun), "incident %" PRId64 " " format, \
				    (overrun)->id, ##__VA_ARGS__);                                \
	} while (0)

static void mention_others(const struct acceptor *acceptor)
{
	VEC_EACH(declined, &acceptor->declined) {
		if (!declined->others)
			continue;
		struct change *change = &acceptor->changes->items[declined->change];
		AUTO_FREE char *text = change->text;
		change->text = xasprintf("%s. That goes for %s shorter incident%s too", text,
					 COUNT(declined->others), text_plural(declined->others));
	}
}

// Its number, or -1 if there is no room.
static int add_guard(struct profile *profile, const struct call_tree *tree, int32_t index)
{
	const struct frame *frame = &tree->frames.items[index];
	const struct frame_module *module = &tree->modules.items[frame->module];
	if (profile_find_module(profile, &module->id) < 0 && profile->modules.count < MAX_MODULES)
		vec_push(&profile->modules, { xstrdup(module->path), module->id });
	uint64_t key = guard_search_key(profile, tree, frame);
	VEC_EACH(guard, &profile->guards)
		if (location_key(guard->start) == key)
			return (int)(guard - profile->guards.items);
	if (!key || profile->guards.count == MAX_GUARDS)
		return -1;
	vec_push(&profile->guards, { location_of_key(key), call_tree_short_label(tree, index) });
	return (int)profile->guards.count - 1;
}

// The one guard that is enough to admit the type, or -1.
static int sole_guard(const struct profile_type *type)
{
	int key = -1, count = 0;
	for (int guard = 0; guard < MAX_GUARDS; guard++) {
		if (votes_have(&type->ballot.needs, guard)) {
			key = guard;
			count++;
		}
	}
	return count == 1 && !votes_any(&type->ballot.vetoes) ? key : -1;
}

// The new type has one vote more than its parent, so it wins whenever the guard fires. With no
// parent, it must not take the units of other types, so their sole guards veto it.
static struct ballot make_ballot(const struct profile *profile, int parent, uint32_t loop,
				 int guard)
{
	struct ballot ballot =
		parent < 0 ? (struct ballot){ 0 } : profile->types.items[parent].ballot;
	votes_add(&ballot.voters, guard);
	votes_add(&ballot.needs, guard);
	VEC_EACH(other, &profile->types) {
		int key = sole_guard(other);
		if (parent < 0 && other->loop == loop && key >= 0 && key != guard)
			votes_add(&ballot.vetoes, key);
	}
	return ballot;
}

static char *unused_name(const struct profile *profile, const char *parent, const char *guard)
{
	AUTO_FREE char *stem = xasprintf("%s%s%s", parent ?: "", parent ? "/" : "", guard);
	char *name = xstrdup(stem);
	for (unsigned number = 2; profile_find_type(profile, name) >= 0; number++) {
		free(name);
		name = xasprintf("%s#%u", stem, number);
	}
	return name;
}

static struct profile_type *add_type(struct acceptor *acceptor, const struct overrun_record *first,
				     const struct overrun_group *group, struct profile_type new)
{
	struct profile *profile = acceptor->profile;
	new.timing = (struct timing){ .samples = group->accepted_ns.count,
				      .median_ns = llround(group->accepted_ns.median),
				      .p99_ns = llround(group->accepted_ns.p99),
				      .max_ns = llround(group->accepted_ns.most),
				      .basis = BASIS_ACCEPTED };
	if (first->type >= 0)
		VEC_EACH(key, &profile->types.items[first->type].functions)
			vec_push(&new.functions, *key);
	const struct call_tree *tree = &first->accepted->tree;
	for (int32_t at = first->accepted->leaf; at != tree->frames.items[group->frame].parent;
	     at = tree->frames.items[at].parent) {
		uint64_t key = guard_search_key(profile, tree, &tree->frames.items[at]);
		if (key)
			vec_push(&new.functions, key);
	}
	u64_vec_make_set(&new.functions);
	return vec_push(&profile->types, new);
}

static bool is_edited(const struct profile_type *type)
{
	return type->timing.threshold_ns != type->learned_threshold_ns;
}

static void raise_threshold(struct acceptor *acceptor, struct profile_type *type,
			    int64_t threshold_ns, const struct overrun_record *overrun)
{
	int64_t old_ns = type->timing.threshold_ns;
	bool *is_reported = &acceptor->is_threshold_reported[type - acceptor->profile->types.items];
	bool was_reported = *is_reported;
	*is_reported = true;
	if (threshold_ns <= old_ns || is_edited(type)) {
		const char *reason = is_edited(type) ? "was set by hand"
						     : "is high enough for what was accepted";
		if (!was_reported)
			changes_add(acceptor->changes, CHANGE_KEPT, type->name,
				    "threshold stays at %s, which %s", DURATION((double)old_ns),
				    reason);
		return;
	}
	type->timing.threshold_ns = type->learned_threshold_ns = threshold_ns;
	type->timing.basis = BASIS_ACCEPTED;
	struct change *change =
		changes_add(acceptor->changes, CHANGE_THRESHOLD, type->name,
			    "threshold %s -> %s, to accept incident %" PRId64,
			    DURATION((double)old_ns), DURATION((double)threshold_ns), overrun->id);
	change->old_ns = old_ns;
	change->new_ns = threshold_ns;
}

static void make_type(struct acceptor *acceptor, const struct overrun_record *first,
		      const struct overrun_group *group)
{
	struct profile *profile = acceptor->profile;
	int guard = -1;
	if (profile->types.count < MAX_TYPES)
		guard = add_guard(profile, &first->accepted->tree, group->frame);
	if (guard < 0) {
		DECLINE(acceptor, first, "",
			"gets no type: the profile is full. Remove a type that you do not need");
		return;
	}
	uint32_t loop = first->type < 0 ? guard_search_loop(profile, first->accepted)
					: profile->types.items[first->type].loop;
	struct ballot ballot = make_ballot(profile, first->type, loop, guard);
	int64_t threshold_ns = threshold_of_group(group);
	VEC_EACH(type, &profile->types) {
		if (type->loop == loop && memcmp(&type->ballot, &ballot, sizeof(ballot)) == 0) {
			raise_threshold(acceptor, type, threshold_ns, first);
			return;
		}
	}
	const char *guard_name = profile->guards.items[guard].name;
	char *name = unused_name(profile, type_name(acceptor, first), guard_name);
	struct profile_type *type =
		add_type(acceptor, first, group, (struct profile_type){ name, loop, ballot });
	type->timing.threshold_ns = type->learned_threshold_ns = threshold_ns;
	size_t count = group->accepted_ns.count;
	struct change *change = changes_add(
		acceptor->changes, CHANGE_NEW_TYPE, type->name,
		"a new type, from %zu incident%s such as %" PRId64 "; guard in %s, threshold %s",
		count, text_plural(count), first->id, guard_name, DURATION((double)threshold_ns));
	change->new_ns = threshold_ns;
	if (acceptor->search.found_only_seldom_run)
		changes_add(acceptor->changes, CHANGE_NOTE, type->name,
			    "a few units ran %s in training too, and their like now get this type",
			    guard_name);
	if (threshold_ns < MARGIN * type->timing.max_ns && group->shortest_unaccepted)
		changes_add(acceptor->changes, CHANGE_NOTE, type->name,
			    "its threshold is tight, to stay below incident %" PRId64
			    ", which ran the same code and was not accepted",
			    group->shortest_unaccepted->id);
}

static const char *why_no_guard(const struct acceptor *acceptor, const struct incident *incident)
{
	if (incident->leaf == NO_FRAME)
		return "it has no stack";
	if (acceptor->search.lacked_file)
		return "it ran in a build that is not here, or is not the profile's";
	return "its stack shows only code that ordinary units run too, or that cannot be patched";
}

static void accept_without_guard(struct acceptor *acceptor, const struct overrun_record *overrun)
{
	struct profile_type *type =
		overrun->type >= 0 ? &acceptor->profile->types.items[overrun->type] : NULL;
	const char *reason = why_no_guard(acceptor, overrun->accepted);
	int64_t threshold_ns = threshold_between(
		overrun->elapsed_ns,
		type ? acceptor->options->unaccepted_ns[overrun->type] : INT64_MAX);
	if (!type)
		DECLINE(acceptor, overrun, reason,
			"cannot be told apart: %s. Learn again with such requests, or set the loop's \"untyped_threshold_ms\"",
			reason);
	else if (!threshold_ns)
		DECLINE(acceptor, overrun, reason,
			"cannot be told apart: %s. A higher threshold would hide an overrun of %s that nobody accepted; accept that too, or set \"threshold_ms\" or \"muted\"",
			reason, DURATION((double)acceptor->options->unaccepted_ns[overrun->type]));
	else if (acceptor->options->may_raise || type->timing.basis == BASIS_ACCEPTED)
		raise_threshold(acceptor, type, threshold_ns, overrun);
	else
		DECLINE(acceptor, overrun, reason,
			"cannot be told apart: %s. Pass --raise to give the whole type a threshold of %s, or set \"muted\"",
			reason, DURATION((double)threshold_ns));
}

static void accept_unit(struct acceptor *acceptor, const struct overrun_record *first)
{
	AUTO_VEC u32_vec frames =
		guard_search_find(&acceptor->search, first->accepted, first->type);
	if (!frames.count) {
		accept_without_guard(acceptor, first);
		return;
	}
	struct overrun_group group = choose_group(acceptor->history, first, &frames);
	const struct history *history = acceptor->history;
	for (size_t i = 0; i < history->overruns.count; i++)
		acceptor->is_settled[i] |=
			is_in_group(&history->overruns.items[i], first, group.function);
	AUTO_FREE char *function = call_tree_short_label(&first->accepted->tree, group.frame);
	if (threshold_of_group(&group))
		make_type(acceptor, first, &group);
	else if (group.shortest_unaccepted)
		DECLINE(acceptor, first, function,
			"gets no type: that would hide incident %" PRId64
			", which also ran %s, took no longer, and was not accepted. To accept them all, pass --accept '%s'",
			group.shortest_unaccepted->id, function, function);
	else
		DECLINE(acceptor, first, "",
			"gets no type: it is longer than any threshold can be");
}

// A backlog's stack may lie in any code, so the limit that it passed tells more than that.
static uint32_t loop_of_backlog(const struct profile *profile, const struct overrun_record *backlog)
{
	uint32_t by_stack = guard_search_loop(profile, backlog->accepted);
	if (profile_backlog_limit_ns(profile, by_stack) == backlog->threshold_ns)
		return by_stack;
	for (uint32_t i = 0; i < profile->loops.count; i++)
		if (profile_backlog_limit_ns(profile, i) == backlog->threshold_ns)
			return i;
	return by_stack;
}

static void accept_backlog(struct acceptor *acceptor, const struct overrun_record *backlog)
{
	struct profile *profile = acceptor->profile;
	uint32_t index = loop_of_backlog(profile, backlog);
	int64_t old_ns = profile_backlog_limit_ns(profile, index);
	int64_t unaccepted_ns = acceptor->unaccepted_backlog_ns;
	int64_t limit_ns = threshold_between(backlog->elapsed_ns, unaccepted_ns);
	if (!limit_ns) {
		DECLINE(acceptor, backlog, "",
			"is a backlog, and a higher limit would hide one of %s that nobody accepted",
			DURATION((double)unaccepted_ns));
	} else if (limit_ns > old_ns) {
		profile->loops.items[index].longest_backlog_ns = limit_ns / BACKLOG_MARGIN;
		struct change *change = changes_add(
			acceptor->changes, CHANGE_THRESHOLD, NULL,
			"loop %u: limit on backlogs %s -> %s, to accept incident %" PRId64,
			index + 1, DURATION((double)old_ns), DURATION((double)limit_ns),
			backlog->id);
		change->old_ns = old_ns;
		change->new_ns = limit_ns;
	}
}

static void accept_kind(struct acceptor *acceptor, const struct overrun_record *overrun)
{
	struct profile *profile = acceptor->profile;
	kind_vec *kinds = incident_spans_turns(overrun->accepted) ? &profile->request_kinds
								  : &profile->unit_kinds;
	int64_t unaccepted_ns = INT64_MAX;
	VEC_EACH(other, &acceptor->history->overruns)
		if (!other->accepted && other->kind == overrun->kind)
			unaccepted_ns = MIN(unaccepted_ns, other->elapsed_ns);
	int64_t threshold_ns = threshold_between(overrun->elapsed_ns, unaccepted_ns);
	struct profile_kind *kind = profile_find_kind(kinds, overrun->kind);
	if (kind && (!kind->threshold_ns || kind->threshold_ns > overrun->elapsed_ns))
		return;
	if (!threshold_ns) {
		DECLINE(acceptor, overrun, "",
			"keeps its threshold: a higher one would hide an overrun of %s, of the same kind, that nobody accepted",
			DURATION((double)MIN(unaccepted_ns, overrun->elapsed_ns)));
	} else if (!kind && kinds->count == MOST_REQUEST_KINDS) {
		DECLINE(acceptor, overrun, "",
			"gets no kind: the profile is full. Remove a kind that you do not need");
	} else {
		kind = kind ?: vec_push(kinds, { overrun->kind, overrun->elapsed_ns });
		kind->threshold_ns = threshold_ns;
		vec_sort(kinds, compare_u64);
		struct change *change = changes_add(
			acceptor->changes, CHANGE_THRESHOLD, NULL,
			"kind %016" PRIx64 ": threshold %s -> %s, to accept incident %" PRId64,
			overrun->kind, DURATION((double)overrun->threshold_ns),
			DURATION((double)threshold_ns), overrun->id);
		change->old_ns = overrun->threshold_ns;
		change->new_ns = threshold_ns;
	}
}

static int longest_first(const void *left, const void *right)
{
	const struct overrun_record *a = *(const struct overrun_record *const *)left;
	const struct overrun_record *b = *(const struct overrun_record *const *)right;
	return COMPARE(b->elapsed_ns, a->elapsed_ns) ?: COMPARE(a->id, b->id);
}

void accept_incidents(struct profile *profile, const struct history *history,
		      const struct accept_options *options, change_vec *changes)
{
	AUTO_FREE bool *is_settled = xcalloc(history->overruns.count, sizeof(*is_settled));
	struct acceptor acceptor = { .profile = profile,
				     .history = history,
				     .options = options,
				     .changes = changes,
				     .search = { profile, options->where },
				     .is_settled = is_settled,
				     .unaccepted_backlog_ns = INT64_MAX };
	AUTO_VEC VEC(const struct overrun_record *) accepted = { 0 };
	VEC_EACH(overrun, &history->overruns) {
		if (overrun->accepted)
			vec_push(&accepted, overrun);
		else if (overrun->is_backlog &&
			 overrun->elapsed_ns < acceptor.unaccepted_backlog_ns)
			acceptor.unaccepted_backlog_ns = overrun->elapsed_ns;
	}
	vec_sort(&accepted, longest_first);
	for (size_t i = 0; i < accepted.count; i++) {
		const struct overrun_record *overrun = accepted.items[i];
		if (is_settled[overrun - history->overruns.items])
			continue;
		if (overrun->type == UNKNOWN_TYPE)
			DECLINE(&acceptor, overrun, "", "is of a type that the profile lacks");
		else if (overrun->kind)
			accept_kind(&acceptor, overrun);
		else if (overrun->is_backlog)
			accept_backlog(&acceptor, overrun);
		else
			accept_unit(&acceptor, overrun);
	}
	mention_others(&acceptor);
	vec_free(&acceptor.declined);
	guard_search_clear(&acceptor.search);
}
