#include "report/live/snapshot.h"

#include "base/clock.h"
#include "base/json.h"

enum { SNAPSHOT_VERSION = 1 };

void snapshot_free(struct snapshot *snapshot)
{
	VEC_EACH(type, &snapshot->types) {
		free(type->name);
		vec_free(&type->latencies);
	}
	vec_free(&snapshot->types);
	vec_free(&snapshot->late);
	free(snapshot->program);
	*snapshot = (struct snapshot){ 0 };
}

// It is added if it is new, and is valid until the next call.
static struct type_figures *type_named(struct snapshot *snapshot, const char *name)
{
	AUTO_FREE char *printable = text_printable(name);
	VEC_EACH(type, &snapshot->types)
		if (strcmp(type->name, printable) == 0)
			return type;
	return vec_push(&snapshot->types, { take(&printable), .threshold_ns = -1 });
}

static struct type_figures *type_of_class(struct snapshot *snapshot, const struct profile *profile,
					  uint32_t class)
{
	if (class == CLASS_BACKLOG)
		return type_named(snapshot, BACKLOG_NAME);
	if (class == CLASS_REPLY)
		return type_named(snapshot, REPLY_NAME);
	return type_named(snapshot, profile_class_name(profile, class) ?: UNTYPED_NAME);
}

static void add_incidents(struct type_figures *type, const struct stats *stats, uint32_t class)
{
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		type->incidents[cause] += stats->incidents[class][cause];
}

static void add_if_judged(struct snapshot *snapshot, const struct stats *stats, uint32_t class,
			  int64_t limit_ns)
{
	if (!limit_ns)
		return;
	struct type_figures *type = type_of_class(snapshot, stats->profile, class);
	type->threshold_ns = limit_ns;
	add_incidents(type, stats, class);
}

static void add_backlogs_and_replies(struct snapshot *snapshot, const struct profile *profile,
				     const struct stats *stats)
{
	int64_t limit_ns = 0;
	for (uint32_t loop = 0; loop < profile->loops.count; loop++)
		limit_ns = MAX(limit_ns, profile_backlog_limit_ns(profile, loop));
	add_if_judged(snapshot, stats, CLASS_BACKLOG, limit_ns);
	add_if_judged(snapshot, stats, CLASS_REPLY, profile_reply_limit_ns(profile));
}

bool snapshot_type_has_units(const char *name)
{
	return strcmp(name, BACKLOG_NAME) != 0 && strcmp(name, REPLY_NAME) != 0;
}

struct snapshot snapshot_take(const char *program, const struct shmem *shmem, struct stats *stats,
			      struct histograms *histograms)
{
	const struct profile *profile = stats->profile;
	AUTO_VEC ongoing_vec ongoing = stats_copy_ongoing(stats);
	const char *path = profile ? profile->modules.items[0].path : program;
	struct snapshot snapshot = { text_printable(path), getpid(), clock_now_ns() };
	if (!profile)
		return snapshot;
	histograms_collect(histograms, shmem);
	AUTO_VEC latency_vec latencies = { 0 };
	for (uint32_t i = 0; i < profile_class_count(profile); i++) {
		struct type_figures *type = type_of_class(&snapshot, profile, i);
		if (i >= profile->types.count || !profile->types.items[i].is_muted)
			type->threshold_ns =
				MAX(type->threshold_ns, profile_threshold_ns(profile, i));
		latencies_set(&latencies, histograms->counts[i], shmem->ticks_per_ns);
		VEC_EACH(bucket, &latencies)
			vec_push(&type->latencies, *bucket);
		add_incidents(type, stats, i);
	}
	add_backlogs_and_replies(&snapshot, profile, stats);
	VEC_EACH(unit, &ongoing) {
		const struct type_figures *type = type_of_class(&snapshot, profile, unit->class);
		vec_push(&snapshot.late,
			 { type - snapshot.types.items, unit->pid, unit->tid, unit->time_ns,
			   snapshot.taken_ns - unit->start_ns, unit->threshold_ns, unit->cause });
	}
	return snapshot;
}

static json_t *encode_type(const struct type_figures *type)
{
	AUTO_FREE char *latencies = latencies_format(&type->latencies);
	json_t *incidents = json_array();
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		json_array_append_new(incidents, json_integer((json_int_t)type->incidents[cause]));
	return json_pack("[sIso]", type->name, (json_int_t)type->threshold_ns, latencies,
			 incidents);
}

char *snapshot_encode(const struct snapshot *snapshot)
{
	json_t *types = json_array(), *late = json_array();
	VEC_EACH(type, &snapshot->types)
		json_array_append_new(types, encode_type(type));
	VEC_EACH(unit, &snapshot->late)
		json_array_append_new(late, json_pack("[iiiIIIi]", unit->type, unit->pid, unit->tid,
						      (json_int_t)unit->time_ns,
						      (json_int_t)unit->elapsed_ns,
						      (json_int_t)unit->threshold_ns, unit->cause));
	AUTO_JSON json_t *whole =
		json_pack("[isiIoo]", SNAPSHOT_VERSION, snapshot->program, snapshot->supervisor,
			  (json_int_t)snapshot->taken_ns, types, late);
	return json_dumps(whole, JSON_COMPACT);
}

static bool decode_type(json_t *json, struct snapshot *out)
{
	const char *name, *latencies;
	json_int_t threshold_ns;
	json_t *incidents;
	if (json_unpack(json, "[sIso]", &name, &threshold_ns, &latencies, &incidents) < 0)
		return false;
	struct type_figures *type =
		vec_push(&out->types, { text_printable(name), .threshold_ns = threshold_ns });
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		type->incidents[cause] = json_integer_value(json_array_get(incidents, cause));
	return latencies_parse(latencies, &type->latencies);
}

static bool decode_late_unit(json_t *json, struct snapshot *out)
{
	int type, pid, tid, cause;
	json_int_t time_ns, elapsed_ns, threshold_ns;
	if (json_unpack(json, "[iiiIIIi]", &type, &pid, &tid, &time_ns, &elapsed_ns, &threshold_ns,
			&cause) < 0 ||
	    (size_t)type >= out->types.count || (unsigned)cause >= CAUSE_COUNT)
		return false;
	vec_push(&out->late, { type, pid, tid, time_ns, elapsed_ns, threshold_ns, cause });
	return true;
}

bool snapshot_decode(const char *text, struct snapshot *out)
{
	AUTO_JSON json_t *whole = json_loads(text, 0, NULL);
	json_t *types, *late, *item;
	json_int_t taken_ns;
	const char *program;
	int version, supervisor;
	*out = (struct snapshot){ 0 };
	if (json_unpack(whole, "[isiIoo]", &version, &program, &supervisor, &taken_ns, &types,
			&late) < 0 ||
	    version != SNAPSHOT_VERSION || taken_ns < 0)
		return false;
	*out = (struct snapshot){ text_printable(program), supervisor, taken_ns };
	size_t i;
	json_array_foreach(types, i, item)
		if (!decode_type(item, out))
			return false;
	json_array_foreach(late, i, item)
		if (!decode_late_unit(item, out))
			return false;
	return true;
}
