#include "report/text/grouping.h"

#include "base/text.h"
#include "report/words.h"

static void keep_if_slow(struct culprit_group *group, struct grouped_incident member)
{
	struct grouped_incident *worst = group->worst;
	size_t place = GROUP_KEEPS;
	for (; place && (!worst[place - 1].incident ||
			 worst[place - 1].incident->elapsed_ns < member.incident->elapsed_ns);
	     place--)
		worst[place] = worst[place - 1];
	worst[place] = member;
	// Only the slowest keeps its stacks: either this one loses them, or the one it displaced.
	struct incident *lesser = worst[MAX(place, 1)].incident;
	if (lesser)
		call_tree_free(&lesser->tree);
	if (worst[GROUP_KEEPS].incident)
		incident_free(take(&worst[GROUP_KEEPS].incident));
}

static void add_member(struct culprit_group *group, struct grouped_incident member)
{
	const struct incident *it = member.incident;
	group->count++;
	group->total_ns += (double)it->elapsed_ns;
	++*map_at(&group->hosts, member.host_number);
	if (it->culprit != NO_FRAME) {
		const struct frame_module *module =
			&it->tree.modules.items[it->tree.frames.items[it->culprit].module];
		*map_at(&group->builds, hash_mix_text(0, module_id_text(&module->id).text)) = true;
	}
	keep_if_slow(group, member);
}

// A function with no name is told by the nearest caller that has one, as its heading is.
static const char *telling_name(const struct incident *incident)
{
	if (cause_is_excused(incident->cause) || incident->culprit == NO_FRAME)
		return "";
	return incident->tree.frames.items[words_named_culprit(incident)].name ?: "";
}

// Returns the number of the group for this very code, plus 1.
static uint64_t add_by_code(struct grouping *grouping, struct grouped_incident member)
{
	const struct incident *it = member.incident;
	uint64_t process = hash_mix(hash_mix(hash_mix(1, member.host_number), it->run), it->pid);
	bool has_call = it->cause == CAUSE_BLOCKED && it->blocked_in;
	struct culprit_group new = {
		.is_excused = cause_is_excused(it->cause),
		.kind = hash_mix_text(hash_mix(1, it->cause), has_call ? it->blocked_in : ""),
	};
	if (!new.is_excused)
		new.culprit = culprit_marks(it, process);
	uint64_t code = hash_mix_text(hash_mix(new.kind, new.culprit.place), telling_name(it));
	uint64_t *number = map_at(&grouping->group_of_code, code);
	if (!*number) {
		new.heading = words_heading(it);
		vec_push(&grouping->all, new);
		*number = grouping->all.count;
	}
	add_member(&grouping->all.items[*number - 1], member);
	return *number;
}

static uint64_t incident_key(const struct report *report, int64_t id)
{
	return hash_mix(hash_mix(0, report->store_number + 1), id);
}

void grouping_add(struct grouping *grouping, const struct report *report, struct incident *incident)
{
	struct grouped_incident member = { incident, report->origin.host_number };
	uint64_t key = incident_key(report, incident->id);
	grouping->count++;
	if (report->waits_for) {
		vec_push(&grouping->waiters, { incident_key(report, report->waits_for), member });
		return;
	}
	uint64_t number = add_by_code(grouping, member);
	*map_at(&grouping->group_of_incident, key) = number;
}

// Frees all but its waiters.
static void group_clear(struct culprit_group *group)
{
	for (size_t i = 0; group->worst[i].incident; i++)
		incident_free(group->worst[i].incident);
	free(group->heading);
	map_free(&group->hosts);
	map_free(&group->builds);
}

// Leaves `from` with nothing to free but its waiters.
static void absorb(struct culprit_group *into, struct culprit_group *from)
{
	into->count += from->count;
	into->total_ns += from->total_ns;
	for (size_t i = 0; from->worst[i].incident; i++)
		keep_if_slow(into, (struct grouped_incident){ take(&from->worst[i].incident),
							      from->worst[i].host_number });
	MAP_EACH(host, &from->hosts)
		*map_at(&into->hosts, host->key) += host->value;
	MAP_EACH(build, &from->builds)
		*map_at(&into->builds, build->key) = true;
	group_clear(from);
	from->count = 0;
}

// The keys of names that, within one build, stand for more than one function. Nothing tells which
// of them another build's is.
static struct map find_doubtful_keys(const struct grouping *grouping)
{
	AUTO_MAP struct map place_of_symbol = { 0 };
	struct map doubtful = { 0 };
	VEC_EACH(group, &grouping->all) {
		if (!group->culprit.key)
			continue;
		uint64_t *place = map_at(&place_of_symbol, group->culprit.symbol);
		if (*place && *place != group->culprit.place)
			*map_at(&doubtful, group->culprit.key) = true;
		*place = group->culprit.place;
	}
	return doubtful;
}

// For each group, the number of the one that it is to join, which may be its own.
static size_t *match(const struct grouping *grouping)
{
	AUTO_MAP struct map doubtful = find_doubtful_keys(grouping), by_key = { 0 },
			    by_place = { 0 };
	size_t *leaders = xcalloc(grouping->all.count, sizeof(*leaders));
	for (size_t i = 0; i < grouping->all.count; i++) {
		const struct culprit_group *group = &grouping->all.items[i];
		if (!group->culprit.key)
			continue;
		uint64_t *same_place =
			map_at(&by_place, hash_mix(group->kind, group->culprit.place));
		uint64_t *same_key = map_at(&by_key, hash_mix(group->kind, group->culprit.key));
		bool trusts_key = *same_key && !map_get(&doubtful, group->culprit.key);
		if (!*same_place)
			*same_place = trusts_key ? *same_key : i + 1;
		if (!*same_key)
			*same_key = *same_place;
		leaders[i] = *same_place - 1;
	}
	// A function with no name takes the one that it has in the same build elsewhere.
	for (size_t i = 0; i < grouping->all.count; i++) {
		const struct culprit_group *group = &grouping->all.items[i];
		uint64_t named = map_get(&by_place, hash_mix(group->kind, group->culprit.place));
		if (!group->culprit.key)
			leaders[i] = named ? named - 1 : i;
	}
	return leaders;
}

static void add_waiter(struct culprit_group *holder, struct grouped_incident member)
{
	struct culprit_group *found = NULL;
	AUTO_FREE char *heading = words_heading(member.incident);
	VEC_EACH(group, &holder->waiters)
		if (strcmp(group->heading, heading) == 0)
			found = group;
	add_member(found ?: vec_push(&holder->waiters, { take(&heading) }), member);
}

static int costliest_first(const void *left, const void *right)
{
	const struct culprit_group *a = left, *b = right;
	return COMPARE(a->is_excused, b->is_excused) ?: COMPARE(b->total_ns, a->total_ns);
}

void grouping_settle(struct grouping *grouping)
{
	// Where the one at fault was filtered out, the waiter stands alone.
	VEC_EACH(waiter, &grouping->waiters)
		if (!map_get(&grouping->group_of_incident, waiter->at_fault))
			add_by_code(grouping, waiter->member);
	AUTO_FREE size_t *leaders = match(grouping);
	struct culprit_group *all = grouping->all.items;
	for (size_t i = 0; i < grouping->all.count; i++)
		if (leaders[i] != i)
			absorb(&all[leaders[i]], &all[i]);
	VEC_EACH(waiter, &grouping->waiters) {
		uint64_t holder = map_get(&grouping->group_of_incident, waiter->at_fault);
		if (holder)
			add_waiter(&all[leaders[holder - 1]], waiter->member);
	}
	size_t kept = 0;
	VEC_EACH(group, &grouping->all)
		if (group->count)
			all[kept++] = *group;
	grouping->all.count = kept;
	vec_sort(&grouping->all, costliest_first);
}

void grouping_free(struct grouping *grouping)
{
	VEC_EACH(group, &grouping->all) {
		VEC_EACH(waiters, &group->waiters)
			group_clear(waiters);
		vec_free(&group->waiters);
		group_clear(group);
	}
	vec_free(&grouping->all);
	vec_free(&grouping->waiters);
	map_free(&grouping->group_of_code);
	map_free(&grouping->group_of_incident);
}
