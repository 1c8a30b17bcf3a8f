#include "guard/revise/history.h"

#include "base/map.h"
#include "guard/revise/builds.h"

struct history_reader {
	const struct profile *profile;
	struct history *history;
	char *const *choices;
	size_t choice_count;
	bool *has_chosen;
	struct map runs; // Those of the profile's program.
	int64_t shortest_accepted_ns;
};

void history_free(struct history *history)
{
	if (!history)
		return;
	for (size_t i = 0; i < MAX_TYPES; i++) {
		vec_free(&history->latencies[i]);
		vec_free(&history->unaccepted[i]);
	}
	VEC_EACH(overrun, &history->overruns) {
		vec_free(&overrun->functions);
		incident_free(overrun->accepted);
	}
	vec_free(&history->overruns);
	strings_free(&history->unknown_names);
	free(history);
}

uint64_t history_function_key(const struct call_tree *tree, const struct frame *frame)
{
	if (frame->name)
		return hash_mix_text(0, frame->name);
	return hash_mix(module_id_hash(&tree->modules.items[frame->module].id), frame->function);
}

static void take_run(const struct stored_run *run, void *context)
{
	struct history_reader *reader = context;
	const struct profile_module *program = &reader->profile->modules.items[0];
	if (strcmp(run->program_id, module_id_text(&program->id).text) != 0 &&
	    !builds_share_name(program->path, run->program))
		return;
	*map_at(&reader->runs, run->id) = true;
	reader->history->lacks_overruns |= run->missing != 0;
}

static int find_type(struct history_reader *reader, const char *name)
{
	if (!name || !*name)
		return UNTYPED;
	int type = profile_find_type(reader->profile, name);
	if (type >= 0)
		return type;
	VEC_EACH(known, &reader->history->unknown_names)
		if (strcmp(*known, name) == 0)
			return UNKNOWN_TYPE;
	if (reader->history->unknown_names.count < MAX_TYPES)
		vec_push(&reader->history->unknown_names, xstrdup(name));
	return UNKNOWN_TYPE;
}

static uint64_t accepted_within(const struct history_reader *reader, int64_t run, int type,
				struct latency_bucket bucket)
{
	if (bucket.to_ns <= reader->shortest_accepted_ns)
		return 0;
	uint64_t count = 0;
	VEC_EACH(overrun, &reader->history->overruns)
		count += overrun->accepted && overrun->accepted->run == run &&
			 overrun->type == type && overrun->elapsed_ns >= bucket.from_ns &&
			 overrun->elapsed_ns < bucket.to_ns;
	return count;
}

static void take_latency(int64_t run, const char *name, struct latency_bucket bucket, void *context)
{
	struct history_reader *reader = context;
	int type = map_get(&reader->runs, run) ? find_type(reader, name) : UNTYPED;
	if (type < 0 || !latencies_add(&reader->history->latencies[type], bucket))
		return;
	uint64_t accepted = accepted_within(reader, run, type, bucket);
	bucket.count -= MIN(accepted, bucket.count);
	latencies_add(&reader->history->unaccepted[type], bucket);
}

static bool has_on_stack(const struct incident *incident, const char *function)
{
	const struct frame *frames = incident->tree.frames.items;
	for (int32_t at = incident->leaf; at != NO_FRAME; at = frames[at].parent) {
		AUTO_FREE char *label = call_tree_label(&incident->tree, at);
		if (strcmp(label, function) == 0 ||
		    (frames[at].name && strcmp(frames[at].name, function) == 0))
			return true;
	}
	return false;
}

static bool is_chosen(const struct profile *profile, const struct incident *incident, int type,
		      const char *choice)
{
	char *end;
	long long id = strtoll(choice + (*choice == '#'), &end, 10);
	if (!*end)
		return id == incident->id;
	// The machine's delays say nothing of what is normal for the program.
	if (cause_is_excused(incident->cause))
		return false;
	if (strcmp(choice, "all") == 0 ||
	    (type >= 0 && profile_find_type(profile, choice) == type) ||
	    (incident->kind && incident->type && strcmp(incident->type, choice) == 0))
		return true;
	return has_on_stack(incident, choice);
}

static void take_incident(struct incident **taken, void *context)
{
	struct history_reader *reader = context;
	const struct incident *incident = *taken;
	if (!map_get(&reader->runs, incident->run))
		return;
	int type = incident->kind ? UNTYPED : find_type(reader, incident->type);
	struct overrun_record *overrun =
		vec_push(&reader->history->overruns,
			 { incident->id, incident->elapsed_ns, incident->threshold_ns, type,
			   incident->is_backlog, incident->kind });
	// Frames without time belong to other threads.
	AUTO_FREE int64_t *totals = call_tree_totals(&incident->tree);
	VEC_EACH(frame, &incident->tree.frames)
		if (totals[frame - incident->tree.frames.items])
			vec_push(&overrun->functions, history_function_key(&incident->tree, frame));
	u64_vec_make_set(&overrun->functions);
	for (size_t i = 0; i < reader->choice_count; i++) {
		if (is_chosen(reader->profile, incident, type, reader->choices[i])) {
			reader->has_chosen[i] = true;
			overrun->accepted = overrun->accepted ?: take(taken);
		}
	}
	if (overrun->accepted && overrun->elapsed_ns < reader->shortest_accepted_ns)
		reader->shortest_accepted_ns = overrun->elapsed_ns;
}

static struct error *read_all(const struct store *store, struct history_reader *reader)
{
	struct error *err = store_each_run(store, take_run, reader);
	if (!err && !reader->runs.count)
		return error_hint(error_new("the store %s has no run of %s", store->path,
					    reader->profile->modules.items[0].path),
				  "Name the store that 'perfguard run' wrote with this profile.");
	if (!err)
		err = store_each_incident(store, EVIDENCE_ALL, NULL, take_incident, reader);
	if (!err)
		err = store_each_latency(store, take_latency, reader);
	for (size_t i = 0; !err && i < reader->choice_count; i++)
		if (!reader->has_chosen[i])
			return error_hint(
				error_new("no incident of this program in %s answers to '%s'",
					  store->path, reader->choices[i]),
				"Give --accept an id that 'perfguard report' lists, or the name of an incident's type or of a function on its stack.");
	return err;
}

struct error *history_read(const struct store *store, const struct profile *profile,
			   char *const *choices, size_t choice_count, struct history **out)
{
	AUTO(history_free) struct history *history = xcalloc(1, sizeof(*history));
	AUTO_FREE bool *has_chosen = xcalloc(choice_count, sizeof(*has_chosen));
	struct history_reader reader = { profile, history, choices, choice_count, has_chosen };
	reader.shortest_accepted_ns = INT64_MAX;
	struct error *err = read_all(store, &reader);
	map_free(&reader.runs);
	if (!err)
		*out = take(&history);
	return err;
}
