// The report for people: incidents grouped by culprit, the costliest group first.
#include "base/text.h"
#include "base/map.h"
#include "report/detail.h"
#include "report/words.h"

#include <inttypes.h>

enum { MOST_LISTED = 5 };

struct group {
	char *heading;
	bool is_excused; // The machine's doing, not the program's.
	uint64_t count;
	double total_ns;
	struct incident *worst[MOST_LISTED + 1]; // The slowest first.
	VEC(struct group) waiters;
};

struct waiter {
	uint64_t at_fault; // An incident_key.
	struct incident *incident;
};

struct state {
	VEC(struct group) groups;
	struct map group_of_heading, group_of_incident;
	VEC(struct waiter) waiters;
	uint64_t count;
};

static uint64_t incident_key(const struct report *report, int64_t id)
{
	return hash_mix(hash_mix(0, report->store_number + 1), id);
}

static bool is_excused(const struct incident *incident)
{
	return incident->cause == CAUSE_PREEMPTED || incident->cause == CAUSE_STOPPED;
}

// Where the machine was at fault, the stack shows only where the unit happened to be.
static char *heading_of(const struct incident *incident)
{
	struct incident bare = { .cause = incident->cause, .culprit = NO_FRAME };
	return words_cause(is_excused(incident) ? &bare : incident);
}

static void add_to_group(struct group *group, struct incident *incident)
{
	group->count++;
	group->total_ns += (double)incident->elapsed_ns;
	size_t place = MOST_LISTED;
	for (; place && (!group->worst[place - 1] ||
			 group->worst[place - 1]->elapsed_ns < incident->elapsed_ns);
	     place--)
		group->worst[place] = group->worst[place - 1];
	group->worst[place] = incident;
	if (group->worst[MOST_LISTED])
		incident_free(take(&group->worst[MOST_LISTED]));
}

static void add(struct report *report, struct incident **incident)
{
	struct state *state = report->state =
		report->state ? report->state : xcalloc(1, sizeof(*state));
	state->count++;
	if (report->waits_for) { // The one at fault may come later.
		vec_push(&state->waiters,
			 { incident_key(report, report->waits_for), take(incident) });
		return;
	}
	AUTO_FREE char *heading = heading_of(*incident);
	uint64_t *number = map_at(&state->group_of_heading, text_hash(0, heading));
	if (!*number) {
		vec_push(&state->groups, { take(&heading), is_excused(*incident) });
		*number = state->groups.count;
	}
	*map_at(&state->group_of_incident, incident_key(report, (*incident)->id)) = *number;
	add_to_group(&state->groups.items[*number - 1], take(incident));
}

static void place_waiter(struct state *state, struct waiter *waiter)
{
	uint64_t number = map_get(&state->group_of_incident, waiter->at_fault);
	if (!number) { // The store could not be read to its end.
		incident_free(waiter->incident);
		return;
	}
	struct group *holder = &state->groups.items[number - 1], *found = NULL;
	AUTO_FREE char *heading = heading_of(waiter->incident);
	VEC_EACH(group, &holder->waiters)
		if (strcmp(group->heading, heading) == 0)
			found = group;
	add_to_group(found ? found : vec_push(&holder->waiters, { take(&heading) }),
		     waiter->incident);
}

static int costliest_first(const void *left, const void *right)
{
	const struct group *a = left, *b = right;
	return COMPARE(a->is_excused, b->is_excused) ?: COMPARE(b->total_ns, a->total_ns);
}

static void print_list(FILE *out, const struct group *group, size_t first, const char *indent)
{
	for (size_t i = first; i < MOST_LISTED && group->worst[i]; i++) {
		AUTO_FREE char *overrun = words_overrun(group->worst[i]);
		fprintf(out, "%sincident %" PRId64 ": %s\n", indent, group->worst[i]->id, overrun);
	}
	if (group->count > MOST_LISTED)
		fprintf(out, "%sand %s more\n", indent, COUNT(group->count - MOST_LISTED));
}

static void print_group(struct report *report, size_t rank, const struct group *group)
{
	FILE *out = report->out;
	fprintf(out, "\n%zu. %c%s: %s incident%s, %s in all\n", rank, group->heading[0] - 'a' + 'A',
		group->heading + 1, COUNT(group->count), text_plural(group->count),
		DURATION(group->total_ns));
	if (!group->is_excused)
		detail_print(report, group->worst[0]);
	print_list(out, group, !group->is_excused, "   ");
	VEC_EACH(waiters, &group->waiters) {
		fprintf(out, "   waiting for it, %s:\n", waiters->heading);
		print_list(out, waiters, 0, "      ");
	}
}

static void group_free(struct group *group)
{
	for (size_t i = 0; group->worst[i]; i++)
		incident_free(group->worst[i]);
	free(group->heading);
}

static void finish(struct report *report)
{
	AUTO_FREE struct state *state = report->state ? report->state : xcalloc(1, sizeof(*state));
	const struct store_totals *totals = &report->totals;
	fprintf(report->out, "%s incident%s", state->count ? COUNT(state->count) : "No",
		text_plural(state->count));
	// The count of units is written only now and then, and may still be behind.
	if (totals->units >= MAX(state->count, 1))
		fprintf(report->out, " in %s unit%s", COUNT(totals->units),
			text_plural(totals->units));
	fputs(".\n", report->out);
	if (totals->unstored)
		fprintf(report->out, "%s more overran, too fast to store.\n",
			COUNT(totals->unstored));
	if (totals->expired)
		fprintf(report->out, "%s older ones made way under the store's size cap.\n",
			COUNT(totals->expired));
	VEC_EACH(waiter, &state->waiters)
		place_waiter(state, waiter);
	vec_sort(&state->groups, costliest_first);
	VEC_EACH(group, &state->groups) {
		print_group(report, group - state->groups.items + 1, group);
		VEC_EACH(waiters, &group->waiters)
			group_free(waiters);
		vec_free(&group->waiters);
		group_free(group);
	}
	vec_free(&state->groups);
	vec_free(&state->waiters);
	map_free(&state->group_of_heading);
	map_free(&state->group_of_incident);
}

const struct format text_format = { .name = "text", .add = add, .finish = finish };
