#include "report/input/problems.h"

#include "report/input/inputs.h"
#include "report/words.h"

uint32_t problems_type_number(struct problems *problems, const char *name, bool is_backlog)
{
	return map_intern(&problems->type_of_name, hash_mix_text(is_backlog, name ?: ""),
			  &problems->types, { name && *name ? xstrdup(name) : NULL, is_backlog });
}

static uint32_t group_number(struct problems *problems, const struct incident *it,
			     uint32_t host_number)
{
	bool has_call = it->cause == CAUSE_BLOCKED && it->blocked_in;
	bool has_culprit = incident_blames_culprit(it);
	uint64_t process = hash_mix(hash_mix(hash_mix(1, host_number), it->run), it->pid);
	AUTO_FREE char *between_turns = incident_spans_turns(it) ? words_heading(it) : NULL;
	const char *wait = has_call ? it->runtime_wait ?: it->blocked_in : between_turns;
	uint64_t cause_hash = hash_mix_text(hash_mix(1, it->cause), wait ?: "");
	uint64_t hash = cause_hash;
	// A function with no name is told by the nearest caller that has one, as its heading is.
	if (has_culprit)
		hash = hash_mix_text(hash_mix(hash, culprit_place(it, process)),
				     it->tree.frames.items[words_named_culprit(it)].name ?: "");
	uint64_t *known = map_at(&problems->group_of_hash, hash);
	if (!*known) {
		struct culprit_group *group =
			vec_push(&problems->groups, { words_heading(it), it->cause, cause_hash });
		if (has_culprit)
			group->culprit = culprit_hashes(it, process);
		*known = problems->groups.count;
	}
	return *known - 1;
}

void problems_add(struct problems *problems, const struct report *report, const struct incident *it)
{
	vec_push(&problems->rows,
		 { it->id, it->time_ns, it->elapsed_ns, it->threshold_ns, report->waits_for,
		   report->origin.run_number,
		   problems_type_number(problems, it->type, it->is_backlog),
		   group_number(problems, it, report->origin.host_number), it->finished });
}

// The keys of names that, within one build, stand for more than one function. Nothing tells which
// of them another build's is.
static struct map find_ambiguous_keys(const struct problems *problems)
{
	AUTO_MAP struct map place_of_symbol = { 0 };
	struct map ambiguous = { 0 };
	VEC_EACH(group, &problems->groups) {
		if (!group->is_at_fault || !group->culprit.key)
			continue;
		uint64_t *place = map_at(&place_of_symbol, group->culprit.symbol);
		if (*place && *place != group->culprit.place)
			*map_at(&ambiguous, group->culprit.key) = true;
		*place = group->culprit.place;
	}
	return ambiguous;
}

static void choose_leaders(struct problems *problems)
{
	AUTO_MAP struct map ambiguous = find_ambiguous_keys(problems), by_key = { 0 },
			    by_place = { 0 };
	VEC_EACH(group, &problems->groups) {
		group->leader = group - problems->groups.items;
		if (!group->is_at_fault || !group->culprit.key)
			continue;
		uint64_t *same_place =
			map_at(&by_place, hash_mix(group->cause_hash, group->culprit.place));
		uint64_t *same_key =
			map_at(&by_key, hash_mix(group->cause_hash, group->culprit.key));
		bool trusts_key = *same_key && !map_get(&ambiguous, group->culprit.key);
		if (!*same_place)
			*same_place = trusts_key ? *same_key : group->leader + 1;
		if (!*same_key)
			*same_key = *same_place;
		group->leader = *same_place - 1;
	}
	// A function with no name takes the one that it has in the same build elsewhere.
	VEC_EACH(group, &problems->groups) {
		uint64_t named =
			map_get(&by_place, hash_mix(group->cause_hash, group->culprit.place));
		if (!group->culprit.key && named)
			group->leader = named - 1;
	}
}

// NULL if it waited for none, or the filter left its holder out. Rows are sorted by store and id.
static const struct incident_row *holder_of(const struct problems *problems,
					    const struct hosts *hosts,
					    const struct incident_row *waiter)
{
	for (size_t low = 0, high = problems->rows.count; waiter->waits_for && low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct incident_row *row = &problems->rows.items[middle];
		int order = COMPARE(hosts->runs.items[row->run_number].store_number,
				    hosts->runs.items[waiter->run_number].store_number)
				    ?: COMPARE(row->id, waiter->waits_for);
		if (!order)
			return row->waits_for ? NULL : row; // A damaged store may repeat an id.
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

uint32_t problems_rank_of(const struct problems *problems, const struct hosts *hosts,
			  const struct incident_row *row)
{
	const struct culprit_group *groups = problems->groups.items;
	return groups[groups[(holder_of(problems, hosts, row) ?: row)->group].leader].rank;
}

static struct problem *waiters_at(struct problem *holder, const struct culprit_group *group)
{
	VEC_EACH(waiters, &holder->waiters)
		if (strcmp(waiters->leader->heading, group->heading) == 0)
			return waiters;
	return vec_push(&holder->waiters, { group });
}

static void keep_if_slow(struct problem *problem, struct incident_row *row)
{
	struct incident_row **slowest = problem->slowest;
	size_t place = SLOWEST_KEPT;
	for (; place && (!slowest[place - 1] || slowest[place - 1]->elapsed_ns < row->elapsed_ns);
	     place--)
		slowest[place] = slowest[place - 1];
	slowest[place] = row;
	slowest[SLOWEST_KEPT] = NULL;
}

static void count_row(struct problems *problems, const struct hosts *hosts,
		      struct incident_row *row)
{
	const struct culprit_group *group = &problems->groups.items[row->group];
	struct problem *problem = &problems->all.items[problems_rank_of(problems, hosts, row)];
	if (row->waits_for)
		problem = waiters_at(problem, group);
	problem->count++;
	problem->total_ns += (double)row->elapsed_ns;
	++*map_at(&problem->hosts, hosts->runs.items[row->run_number].host_number);
	*map_at(&problem->builds, group->culprit.build) = true;
	keep_if_slow(problem, row);
}

static int costliest_first(const void *left, const void *right)
{
	const struct problem *a = left, *b = right;
	int order = COMPARE(cause_is_excused(a->leader->cause), cause_is_excused(b->leader->cause));
	return order ?: COMPARE(b->total_ns, a->total_ns) ?: COMPARE(a->leader, b->leader);
}

static void note_ranks(struct problems *problems)
{
	for (uint32_t rank = 0; rank < problems->all.count; rank++)
		problems->groups.items[problems->all.items[rank].leader->leader].rank = rank;
}

void problems_group(struct problems *problems, const struct hosts *hosts)
{
	VEC_EACH(row, &problems->rows) {
		if (!holder_of(problems, hosts, row)) {
			row->waits_for = 0;
			problems->groups.items[row->group].is_at_fault = true;
		}
	}
	choose_leaders(problems);
	VEC_EACH(group, &problems->groups)
		if (group->is_at_fault && group == &problems->groups.items[group->leader])
			vec_push(&problems->all, { group });
	note_ranks(problems);
	VEC_EACH(row, &problems->rows)
		count_row(problems, hosts, row);
	vec_sort(&problems->all, costliest_first);
	note_ranks(problems);
}

static struct incident *incident_of_row(const struct problems *problems,
					const struct incident_row *row)
{
	struct incident *incident = incident_new();
	incident->id = row->id;
	incident->time_ns = row->time_ns;
	incident->type = xstrdup(problems->types.items[row->type].name);
	incident->is_backlog = problems->types.items[row->type].is_backlog;
	incident->elapsed_ns = row->elapsed_ns;
	incident->threshold_ns = row->threshold_ns;
	incident->finished = row->finished;
	incident->cause = problems->groups.items[row->group].cause;
	incident->no_stack = xstrdup("it expired, or its store failed, while this report was made");
	return incident;
}

void problems_load(const struct problems *problems, struct report *report, row_visitor *visit)
{
	struct inputs *inputs = report->inputs;
	VEC_EACH(row, &problems->rows) {
		if (!row->is_wanted)
			continue;
		uint32_t number = report->hosts.runs.items[row->run_number].store_number;
		AUTO(incident_free) struct incident *incident = NULL;
		struct store *store;
		struct error *err = inputs_open_store(inputs, number, &store);
		inputs_skip(inputs, inputs->stores.items[number],
			    err ?: store_find_incident(store, row->id, &incident));
		incident = incident ?: incident_of_row(problems, row);
		namer_fill_in(&report->namer, &incident->tree);
		visit(report, row, &incident);
	}
	inputs_close_store(inputs);
}

static void problem_free(struct problem *problem)
{
	map_free(&problem->hosts);
	map_free(&problem->builds);
	vec_free(&problem->waiters);
}

void problems_free(struct problems *problems)
{
	VEC_EACH(problem, &problems->all) {
		VEC_EACH(waiters, &problem->waiters)
			problem_free(waiters);
		problem_free(problem);
	}
	VEC_EACH(type, &problems->types)
		free(type->name);
	VEC_EACH(group, &problems->groups)
		free(group->heading);
	vec_free(&problems->all);
	vec_free(&problems->rows);
	vec_free(&problems->types);
	vec_free(&problems->groups);
	map_free(&problems->type_of_name);
	map_free(&problems->group_of_hash);
}
