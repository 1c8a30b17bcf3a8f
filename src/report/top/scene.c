#include "report/top/scene.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/store/latest.h"

#include <math.h>

#define PATIENCE_NS (150 * NS_PER_MS)
#define SILENCE_NS (2 * NS_PER_S)
// As often as a supervisor writes its histograms.
#define STORED_ROWS_AGE_NS (10 * NS_PER_S)

enum { MOST_INCIDENTS = 200, MOST_ROWS = 2000 };

static void clear_rows(struct scene *scene)
{
	VEC_EACH(row, &scene->rows) {
		free(row->name);
		vec_free(&row->recent);
		vec_free(&row->all);
	}
	vec_free(&scene->rows);
	free(take(&scene->program));
}

static void free_incidents(incident_vec *incidents)
{
	VEC_EACH(incident, incidents)
		if (*incident)
			incident_free(*incident);
	vec_free(incidents);
}

void scene_free(struct scene *scene)
{
	clear_rows(scene);
	free_incidents(&scene->incidents);
	vec_free(&scene->overrunning);
	for (unsigned seat = 0; seat < TOP_SOCKET_COUNT; seat++)
		uplink_free(&scene->uplinks[seat]);
}

// Valid until the next call.
static struct type_row *row_named(struct scene *scene, const char *name)
{
	name = scene->rows.count < MOST_ROWS ? name : "(others)";
	VEC_EACH(row, &scene->rows)
		if (strcmp(row->name, name) == 0)
			return row;
	return vec_push(&scene->rows, { xstrdup(name), .threshold_ns = -1, .per_second = NAN });
}

static void note_program(struct scene *scene, const char *path)
{
	const char *name = text_base_name(path);
	AUTO_FREE char *before = scene->program;
	scene->program = xstrdup(before && strcmp(before, name) != 0 ? "several programs" : name);
}

// Appends the units that the type has gained since the earlier snapshot, and returns their number.
static uint64_t add_gains(latency_vec *out, const struct type_figures *type,
			  const struct snapshot *earlier)
{
	AUTO_VEC latency_vec gains = { 0 };
	VEC_EACH(bucket, &type->latencies)
		vec_push(&gains, *bucket);
	VEC_EACH(before, &earlier->types) {
		if (strcmp(before->name, type->name) != 0)
			continue;
		VEC_EACH(old, &before->latencies) {
			uint64_t left = old->count;
			VEC_EACH(gain, &gains) {
				uint64_t shared =
					gain->from_ns == old->from_ns ? MIN(left, gain->count) : 0;
				gain->count -= shared;
				left -= shared;
			}
		}
	}
	if (out)
		VEC_EACH(gain, &gains)
			latencies_add(out, *gain);
	return latencies_total(&gains);
}

static void add_live_rows(struct scene *scene, const struct uplink *uplink)
{
	const struct snapshot *latest = vec_last(&uplink->history);
	const struct snapshot *previous = uplink->history.count > 1 ? latest - 1 : latest;
	double seconds = (double)(latest->taken_ns - previous->taken_ns) / NS_PER_S;
	note_program(scene, latest->program);
	scene->learning += !latest->types.count;
	VEC_EACH(type, &latest->types) {
		struct type_row *row = row_named(scene, type->name);
		row->threshold_ns = MAX(row->threshold_ns, type->threshold_ns);
		row->incidents += type_figures_incidents(type);
		VEC_EACH(bucket, &type->latencies)
			latencies_add(&row->all, *bucket);
		add_gains(&row->recent, type, uplink->history.items);
		if (seconds > 0)
			row->per_second = fmax(row->per_second, 0) +
					  (double)add_gains(NULL, type, previous) / seconds;
	}
	VEC_EACH(unit, &latest->late)
		vec_push(&scene->overrunning, { *unit, latest->types.items[unit->type].name });
}

static void hear_supervisors(struct scene *scene)
{
	scene->supervisors = scene->learning = scene->silent = 0;
	scene->is_refused = false;
	scene->overrunning.count = 0;
	for (unsigned seat = 0; seat < TOP_SOCKET_COUNT; seat++)
		uplink_ask(&scene->uplinks[seat], scene->store_path, seat);
	int64_t now_ns = clock_now_ns();
	for (unsigned seat = 0; seat < TOP_SOCKET_COUNT; seat++) {
		struct uplink *uplink = &scene->uplinks[seat];
		uplink_listen(uplink, now_ns + PATIENCE_NS);
		scene->is_refused |= uplink->is_refused;
		if (uplink->is_refused || (!uplink->is_asking && !uplink->history.count))
			continue;
		if (!scene->supervisors++)
			clear_rows(scene);
		scene->stored_rows_ns = 0;
		if (uplink->is_asking && now_ns - uplink->asked_ns > SILENCE_NS)
			scene->silent++;
		else if (uplink->history.count)
			add_live_rows(scene, uplink);
	}
}

static void add_stored_run(const struct stored_run *run, void *scene)
{
	note_program(scene, run->program);
}

static void add_stored_bucket(int64_t run, const char *type, struct latency_bucket bucket,
			      void *scene)
{
	latencies_add(&row_named(scene, *type ? type : UNTYPED_NAME)->all, bucket);
}

static void add_stored_incidents(const char *type, bool is_backlog, uint64_t count,
				 int64_t threshold_ns, void *scene)
{
	struct type_row *row = row_named(scene, is_backlog ? BACKLOG_NAME : type ?: UNTYPED_NAME);
	row->incidents += count;
	row->threshold_ns = threshold_ns;
}

static void add_stored_threshold(int64_t run, const char *type, int64_t threshold_ns, void *scene)
{
	row_named(scene, *type ? type : UNTYPED_NAME)->threshold_ns = threshold_ns;
}

static struct error *read_rows(struct scene *scene, const struct store *store)
{
	clear_rows(scene);
	scene->stored_rows_ns = clock_now_ns();
	struct error *err = store_each_run(store, add_stored_run, scene);
	if (!err)
		err = store_each_latency(store, add_stored_bucket, scene);
	if (!err)
		err = store_count_by_type(store, add_stored_incidents, scene);
	if (!err)
		err = store_each_threshold(store, add_stored_threshold, scene);
	return err;
}

static struct incident *take_if_current(incident_vec *known, const struct incident_stamp *stamp)
{
	VEC_EACH(it, known)
		if (*it && (*it)->id == stamp->id && (*it)->elapsed_ns == stamp->elapsed_ns &&
		    (*it)->finished == stamp->finished)
			return take(it);
	return NULL;
}

static struct error *read_incidents(struct scene *scene, const struct store *store)
{
	AUTO_VEC stamp_vec stamps = { 0 };
	struct error *err = store_list_latest(store, MOST_INCIDENTS, &stamps);
	if (err)
		return err;
	incident_vec latest = { 0 };
	for (size_t i = 0; i < stamps.count && !err; i++) {
		struct incident *incident = take_if_current(&scene->incidents, &stamps.items[i]);
		err = incident ? NULL : store_find_incident(store, stamps.items[i].id, &incident);
		if (incident)
			vec_push(&latest, incident);
	}
	free_incidents(&scene->incidents);
	scene->incidents = latest;
	return err;
}

// It is opened afresh each time: a reader that stayed would keep the writer's log from being
// reused.
static struct error *read_store(struct scene *scene)
{
	AUTO(store_close) struct store *store = NULL;
	bool wants_rows = !scene->supervisors &&
			  (!scene->stored_rows_ns ||
			   clock_now_ns() - scene->stored_rows_ns >= STORED_ROWS_AGE_NS);
	struct error *err = store_open_to_read(scene->store_path, &store);
	if (!err)
		err = read_incidents(scene, store);
	if (!err && wants_rows)
		err = read_rows(scene, store);
	return err;
}

static int busiest_first(const void *left, const void *right)
{
	const struct type_row *a = left, *b = right;
	if (a->units != b->units)
		return COMPARE(b->units, a->units);
	// Those in brackets are no types, and come last.
	return COMPARE(*a->name == '(', *b->name == '(') ?: strcmp(a->name, b->name);
}

static int longest_first(const void *left, const void *right)
{
	const struct overrunning *a = left, *b = right;
	return COMPARE(b->unit.elapsed_ns, a->unit.elapsed_ns);
}

struct error *scene_refresh(struct scene *scene)
{
	hear_supervisors(scene);
	struct error *err = read_store(scene);
	VEC_EACH(row, &scene->rows)
		row->units = latencies_total(&row->all);
	VEC_EACH(late, &scene->overrunning)
		VEC_EACH(incident, &scene->incidents)
			if ((*incident)->tid == late->unit.tid &&
			    (*incident)->time_ns == late->unit.time_ns)
				late->incident = *incident;
	vec_sort(&scene->rows, busiest_first);
	vec_sort(&scene->overrunning, longest_first);
	return err;
}
