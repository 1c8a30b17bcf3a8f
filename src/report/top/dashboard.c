#include "report/top/dashboard.h"

#include "base/clock.h"
#include "base/text.h"
#include "model/store/latest.h"

#include <math.h>

#define ANSWER_TIMEOUT_NS (150 * NS_PER_MS)
#define SILENCE_NS (2 * NS_PER_S)
// As often as a supervisor writes its histograms.
#define STORED_ROWS_AGE_NS (10 * NS_PER_S)

enum { MOST_INCIDENTS = 200, MOST_ROWS = 2000 };

static void clear_rows(struct dashboard *dashboard)
{
	VEC_EACH(row, &dashboard->rows) {
		free(row->name);
		vec_free(&row->recent);
		vec_free(&row->all);
	}
	vec_free(&dashboard->rows);
	free(take(&dashboard->program));
}

static void free_incidents(incident_vec *incidents)
{
	VEC_EACH(incident, incidents)
		incident_free(*incident);
	vec_free(incidents);
}

void dashboard_free(struct dashboard *dashboard)
{
	clear_rows(dashboard);
	free_incidents(&dashboard->incidents);
	vec_free(&dashboard->overrunning);
	for (unsigned number = 0; number < TOP_SOCKET_COUNT; number++)
		top_client_free(&dashboard->clients[number]);
}

// Valid until the next call.
static struct type_row *row_named(struct dashboard *dashboard, const char *name)
{
	name = dashboard->rows.count < MOST_ROWS ? name : "(others)";
	VEC_EACH(row, &dashboard->rows)
		if (strcmp(row->name, name) == 0)
			return row;
	return vec_push(&dashboard->rows, { xstrdup(name), .threshold_ns = -1, .per_second = NAN });
}

static void note_program(struct dashboard *dashboard, const char *path)
{
	const char *name = text_base_name(path);
	AUTO_FREE char *before = dashboard->program;
	dashboard->program =
		xstrdup(before && strcmp(before, name) != 0 ? "several programs" : name);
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

static void add_live_rows(struct dashboard *dashboard, const struct top_client *client)
{
	const struct snapshot *latest = vec_last(&client->history);
	const struct snapshot *previous = client->history.count > 1 ? latest - 1 : latest;
	double seconds = (double)(latest->taken_ns - previous->taken_ns) / NS_PER_S;
	note_program(dashboard, latest->program);
	dashboard->learning += !latest->types.count;
	VEC_EACH(type, &latest->types) {
		struct type_row *row = row_named(dashboard, type->name);
		row->threshold_ns = MAX(row->threshold_ns, type->threshold_ns);
		for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
			row->incidents += type->incidents[cause];
		VEC_EACH(bucket, &type->latencies)
			latencies_add(&row->all, *bucket);
		add_gains(&row->recent, type, client->history.items);
		if (seconds > 0)
			row->per_second = fmax(row->per_second, 0) +
					  (double)add_gains(NULL, type, previous) / seconds;
	}
	VEC_EACH(unit, &latest->late)
		vec_push(&dashboard->overrunning, { *unit, latest->types.items[unit->type].name });
}

static void ask_supervisors(struct dashboard *dashboard)
{
	dashboard->supervisors = dashboard->learning = dashboard->silent = 0;
	dashboard->is_refused = false;
	dashboard->overrunning.count = 0;
	for (unsigned number = 0; number < TOP_SOCKET_COUNT; number++)
		top_client_ask(&dashboard->clients[number], dashboard->store_path, number);
	int64_t now_ns = clock_now_ns();
	for (unsigned number = 0; number < TOP_SOCKET_COUNT; number++) {
		struct top_client *client = &dashboard->clients[number];
		top_client_receive(client, now_ns + ANSWER_TIMEOUT_NS);
		dashboard->is_refused |= client->is_refused;
		if (client->is_refused || (!client->is_asking && !client->history.count))
			continue;
		if (!dashboard->supervisors++)
			clear_rows(dashboard);
		dashboard->stored_rows_ns = 0;
		if (client->is_asking && now_ns - client->asked_ns > SILENCE_NS)
			dashboard->silent++;
		else if (client->history.count)
			add_live_rows(dashboard, client);
	}
}

static void add_stored_run(const struct stored_run *run, void *context)
{
	note_program(context, run->program);
}

static void add_stored_bucket(int64_t run, const char *type, struct latency_bucket bucket,
			      void *context)
{
	latencies_add(&row_named(context, *type ? type : UNTYPED_NAME)->all, bucket);
}

static void add_stored_incidents(const char *type, bool is_backlog, uint64_t count,
				 int64_t threshold_ns, void *context)
{
	struct type_row *row = row_named(context, is_backlog ? BACKLOG_NAME : type ?: UNTYPED_NAME);
	row->incidents += count;
	row->threshold_ns = threshold_ns;
}

static void add_stored_threshold(int64_t run, const char *type, int64_t threshold_ns, void *context)
{
	row_named(context, *type ? type : UNTYPED_NAME)->threshold_ns = threshold_ns;
}

static struct error *read_rows(struct dashboard *dashboard, const struct store *store)
{
	clear_rows(dashboard);
	dashboard->stored_rows_ns = clock_now_ns();
	struct error *err = store_each_run(store, add_stored_run, dashboard);
	if (!err)
		err = store_each_latency(store, add_stored_bucket, dashboard);
	if (!err)
		err = store_count_by_type(store, add_stored_incidents, dashboard);
	if (!err)
		err = store_each_threshold(store, add_stored_threshold, dashboard);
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

static struct error *read_incidents(struct dashboard *dashboard, const struct store *store)
{
	AUTO_VEC stamp_vec stamps = { 0 };
	struct error *err = store_list_latest(store, MOST_INCIDENTS, &stamps);
	if (err)
		return err;
	incident_vec latest = { 0 };
	for (size_t i = 0; i < stamps.count && !err; i++) {
		struct incident *incident =
			take_if_current(&dashboard->incidents, &stamps.items[i]);
		err = incident ? NULL : store_find_incident(store, stamps.items[i].id, &incident);
		if (incident)
			vec_push(&latest, incident);
	}
	free_incidents(&dashboard->incidents);
	dashboard->incidents = latest;
	return err;
}

// Opened afresh each time, since a reader that stayed would keep the writer's log from reuse.
static struct error *read_store(struct dashboard *dashboard)
{
	AUTO(store_close) struct store *store = NULL;
	bool wants_rows = !dashboard->supervisors &&
			  (!dashboard->stored_rows_ns ||
			   clock_now_ns() - dashboard->stored_rows_ns >= STORED_ROWS_AGE_NS);
	struct error *err = store_open_to_read(dashboard->store_path, &store);
	if (!err)
		err = read_incidents(dashboard, store);
	if (!err && wants_rows)
		err = read_rows(dashboard, store);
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

struct error *dashboard_refresh(struct dashboard *dashboard)
{
	ask_supervisors(dashboard);
	struct error *err = read_store(dashboard);
	VEC_EACH(row, &dashboard->rows)
		row->units = latencies_total(&row->all);
	VEC_EACH(late, &dashboard->overrunning)
		VEC_EACH(incident, &dashboard->incidents)
			if ((*incident)->tid == late->unit.tid &&
			    (*incident)->time_ns == late->unit.time_ns)
				late->incident = *incident;
	vec_sort(&dashboard->rows, busiest_first);
	vec_sort(&dashboard->overrunning, longest_first);
	return err;
}
