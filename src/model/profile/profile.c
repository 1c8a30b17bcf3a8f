#include "model/profile/profile.h"

#include "model/incident.h"

// Of a job that is cut into turns: see agent/backlogs.h.
#define SHORTEST_SLICE_NS (50 * NS_PER_US)
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
// A threshold that is never met, and yet sums of it do not overflow, even in ticks.
#define YEARS_NS (INT64_C(1) << 57)

const char *basis_name(enum basis basis)
{
#define X(id, name) name,
	static const char *const names[] = { BASES(X) };
#undef X
	return names[basis];
}

void profile_functions_free(profile_function_vec *functions)
{
	VEC_EACH(function, functions)
		free(function->name);
	vec_free(functions);
}

void profile_marker_free(struct profile_marker *marker)
{
	free(marker->caller);
	profile_functions_free(&marker->callees);
}

void profile_loop_free(struct profile_loop *loop)
{
	VEC_EACH(marker, &loop->markers)
		profile_marker_free(marker);
	profile_functions_free(&loop->homes);
	vec_free(&loop->markers);
	vec_free(&loop->waits);
}

void profile_type_free(struct profile_type *type)
{
	strings_free(&type->former_names);
	free(type->name);
	free(type->learned_name);
	vec_free(&type->functions);
	vec_free(&type->calls);
	vec_free(&type->latencies);
}

void profile_drop_candidates(struct profile *profile)
{
	VEC_EACH(candidate, &profile->candidates) {
		free(candidate->role);
		free(candidate->call);
		free(candidate->at);
		free(candidate->lost);
	}
	vec_free(&profile->candidates);
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	VEC_EACH(module, &profile->modules)
		free(module->path);
	VEC_EACH(loop, &profile->loops)
		profile_loop_free(loop);
	VEC_EACH(type, &profile->types)
		profile_type_free(type);
	profile_drop_candidates(profile);
	landmarks_free(&profile->landmarks);
	profile_functions_free(&profile->guards);
	vec_free(&profile->modules);
	vec_free(&profile->loops);
	vec_free(&profile->types);
	vec_free(&profile->request_kinds);
	vec_free(&profile->unit_kinds);
	vec_free(&profile->waiting_code);
	free(profile->launcher);
	free(profile);
}

struct short_text profile_summary(const struct profile *profile)
{
	struct short_text summary;
	size_t kinds = profile->unit_kinds.count, count = kinds ?: profile->types.count;
	snprintf(summary.text, sizeof(summary.text), kinds ? "%zu kind%s of request" : "%zu type%s",
		 count, text_plural(count));
	return summary;
}

int profile_find_module(const struct profile *profile, const struct module_id *id)
{
	for (size_t i = 0; i < profile->modules.count; i++)
		if (module_id_equal(&profile->modules.items[i].id, id))
			return (int)i;
	return -1;
}

int64_t profile_median_threshold_ns(const struct profile *profile, uint32_t loop,
				    const bool *counts)
{
	AUTO_VEC u64_vec thresholds = { 0 };
	VEC_EACH(type, &profile->types)
		if (type->loop == loop && (!counts || counts[type - profile->types.items]))
			vec_push(&thresholds, type->timing.threshold_ns);
	vec_sort(&thresholds, compare_u64);
	return thresholds.count ? (int64_t)thresholds.items[(thresholds.count - 1) / 2]
				: profile->floor_ns;
}

int64_t profile_untyped_threshold_ns(const struct profile *profile, uint32_t loop)
{
	return profile->loops.items[loop].untyped_threshold_ns
		       ?: profile_median_threshold_ns(profile, loop, NULL);
}

int64_t profile_threshold_ns(const struct profile *profile, uint32_t class)
{
	if (class >= profile->types.count)
		return profile_untyped_threshold_ns(profile, class - profile->types.count);
	const struct profile_type *type = &profile->types.items[class];
	return type->is_muted ? YEARS_NS : type->timing.threshold_ns;
}

int64_t profile_backlog_limit_ns(const struct profile *profile, uint32_t loop)
{
	int64_t longest_ns = profile->loops.items[loop].longest_backlog_ns, lowest_ns = 0;
	VEC_EACH(type, &profile->types)
		if (type->loop == loop && (!lowest_ns || type->timing.threshold_ns < lowest_ns))
			lowest_ns = type->timing.threshold_ns;
	if (!longest_ns)
		return 0;
	return MAX(BACKLOG_MARGIN * longest_ns, 3 * (lowest_ns ?: profile->floor_ns));
}

int profile_find_type(const struct profile *profile, const char *name)
{
	int found = -1;
	VEC_EACH(type, &profile->types) {
		int index = (int)(type - profile->types.items);
		if (strcmp(type->name, name) == 0)
			return index;
		if (strcmp(type_without_verb(type->learned_name ?: type->name),
			   type_without_verb(name)) == 0)
			found = index;
		VEC_EACH(former, &type->former_names)
			if (strcmp(*former, name) == 0)
				found = index;
	}
	return found;
}

struct profile_kind *profile_find_kind(const kind_vec *kinds, uint64_t hash)
{
	struct profile_kind *kind = vec_find_floor(kinds, hash);
	return kind && kind->hash == hash ? kind : NULL;
}

int64_t profile_unit_threshold_ns(const struct profile *profile, const struct profile_kind *kind)
{
	return MAX(profile_untyped_threshold_ns(profile, 0),
		   kind ? kind->threshold_ns ?: YEARS_NS : 0);
}

int64_t profile_reply_limit_ns(const struct profile *profile)
{
	int64_t lowest_ns = profile->seeks_request_kinds ? REPLY_FLOORS * profile->floor_ns : 0;
	VEC_EACH(kind, &profile->request_kinds)
		if (kind->threshold_ns && (!lowest_ns || kind->threshold_ns < lowest_ns))
			lowest_ns = kind->threshold_ns;
	return lowest_ns;
}

static bool may_wait_in(const struct wait_rule *wait, enum libc_call call)
{
	enum call_fds fds = call_traits(call)->fds;
	// A program may ask its terminal in more ways than training saw.
	return wait->frame_count ? call == wait->call || calls_are_kin(call, wait->call)
				 : call == CALL_read || fds == FDS_POLL || fds == FDS_SELECT;
}

uint64_t profile_idle_calls(const struct profile_loop *loop)
{
	uint64_t calls = 0;
	for (enum libc_call call = 0; call < CALL_COUNT; call++) {
		// Once a contained loop's marker has returned, any wait is idle. Reads are left out
		// unless the user chose the function: they are many, and rarely the next wait.
		bool may_be_idle = loop->rule.is_contained && call_can_wait(call) &&
				   (loop->rule.by_hand || call_traits(call)->fds != FDS_STREAM);
		may_be_idle |= loop->rule.follows_requests && call_can_wait(call);
		// A thread that has served its client waits for the next, or to be handed one.
		may_be_idle |= !loop->rule.starts_at_wait &&
			       (call_may_await_clients(call) || call_role(call) == ROLE_WAIT);
		VEC_EACH(wait, &loop->waits)
			may_be_idle |= may_wait_in(wait, call);
		calls |= may_be_idle ? call_bit(call) : 0;
	}
	return calls;
}

static uint64_t to_ticks(int64_t ns, double ticks_per_ns)
{
	return (uint64_t)((double)ns * ticks_per_ns);
}

void profile_to_rules(const struct profile *profile, double ticks_per_ns, struct rules *rules)
{
	*rules = (struct rules){ .type_count = profile->types.count,
				 .shortest_slice_ticks = to_ticks(SHORTEST_SLICE_NS, ticks_per_ns),
				 .longest_pause_ticks = to_ticks(LONGEST_PAUSE_NS, ticks_per_ns) };
	for (uint32_t i = 0; i < profile_class_count(profile); i++)
		rules->classes[i].threshold_ticks =
			to_ticks(profile_threshold_ns(profile, i), ticks_per_ns);
	for (uint32_t i = 0; i < profile->types.count; i++) {
		rules->classes[i].ballot = profile->types.items[i].ballot;
		rules->classes[i].loop = profile->types.items[i].loop;
	}
	VEC_EACH(loop, &profile->loops) {
		uint32_t index = rules->loop_count++;
		rules->loops[index] = loop->rule;
		rules->classes[rules->type_count + index].loop = index;
		rules->backlog_limit_ticks[index] =
			to_ticks(profile_backlog_limit_ns(profile, index), ticks_per_ns);
		VEC_EACH(marker, &loop->markers)
			rules->markers[rules->marker_count++] =
				(struct marker){ marker->returns_to.address,
						 marker->returns_to.module, index,
						 loop->rule.by_hand };
		VEC_EACH(wait, &loop->waits) {
			rules->waits[rules->wait_count] = *wait;
			rules->waits[rules->wait_count++].loop = index;
		}
		rules->idle_calls |= profile_idle_calls(loop);
	}
	rules->late_reply_ticks = to_ticks(profile_reply_limit_ns(profile), ticks_per_ns);
	rules->sees_replies = rules->late_reply_ticks || rules_follow_requests(rules);
}
