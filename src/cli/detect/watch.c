#include "base/exec.h"
#include "base/notice.h"
#include "base/relay.h"
#include "cli/detect/detect.h"
#include "cli/option.h"
#include "detect/collection.h"
#include "detect/watcher.h"
#include "record/session.h"
#include "report/anomalies.h"
#include "store/anomalies.h"
#include "store/writer.h"

#define STORE_EACH_NS (250 * NS_PER_MS)

enum { OPTION_PERSIST = 0x7400, MOST_NOTICES = 20, MOST_PERSISTENCE = 1000000 };

struct options {
	const char *model_path, *store_path;
	unsigned least_windows;
	struct simulation simulation;
	char **command;
};

static const struct argp_option options[] = {
	{ "model", 'm', "MODEL", 0, "The file that 'detect train' wrote" },
	{ "output", 'o', "STORE", 0,
	  "Add the findings to this store (default: " DEFAULT_STORE ")" },
	{ "persist", OPTION_PERSIST, "N", 0,
	  "A finding needs N anomalous windows in a row (default: twice a window's length, which one odd sample cannot cause)" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->simulation;
		return 0;
	case 'm':
		chosen->model_path = value;
		return 0;
	case 'o':
		chosen->store_path = value;
		return 0;
	case OPTION_PERSIST:
		chosen->least_windows =
			option_whole(state, "--persist", value, 1, MOST_PERSISTENCE);
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->model_path || !chosen->command)
			argp_error(state, "name a model with -m, and a program to start after --");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "-m MODEL -- PROGRAM [ARGUMENT...]",
	"Sample a program as the model's training data was sampled, and tell when its counts become abnormal. 'perfguard report' shows the findings. It exits as the program does.",
	(const struct argp_child[]){ { &simulation_argp }, { 0 } }
};

// Findings wait here for the next transaction, so that a slow disk does not hold up each sample.
struct entry {
	int64_t number, row;
	json_t *finding; // NULL if the store has it as it stands.
	bool is_finished;
};

struct session {
	struct watcher *watcher;
	struct store *store;
	VEC(struct entry) entries;
	int64_t findings;
	uint64_t lost, unstored;
};

static void announce(const json_t *finding, int64_t number)
{
	if (number == MOST_NOTICES + 1)
		notice("further anomalies go only to the store");
	if (number > MOST_NOTICES)
		return;
	AUTO_FREE char *moves = anomaly_describe_moves(json_object_get(finding, "moved"));
	AUTO_FREE char *stack = anomaly_describe_stack(json_object_get(finding, "stack"));
	AUTO_FREE char *message =
		xasprintf("anomaly in thread %lld at %s: %s",
			  json_integer_value(json_object_get(finding, "tid")),
			  json_string_value(json_object_get(finding, "time")), moves);
	notice_with_detail(message, stack);
}

static void take_finding(void *context, const json_t *finding, int64_t *number)
{
	struct session *session = context;
	bool is_new = !*number;
	if (is_new) {
		*number = ++session->findings;
		announce(finding, *number);
		if (session->entries.count < MOST_ANOMALIES)
			vec_push(&session->entries, { *number });
		else
			session->unstored++;
	}
	VEC_EACH(entry, &session->entries) {
		if (entry->number != *number)
			continue;
		json_decref(entry->finding);
		entry->finding = json_deep_copy(finding);
		entry->is_finished = !is_new;
	}
}

static struct error *store_findings(struct session *session)
{
	bool is_due = false, went_well = true;
	VEC_EACH(entry, &session->entries)
		is_due |= entry->finding != NULL;
	struct error *err = is_due ? database_begin(session->store) : NULL;
	if (err || !is_due)
		return err;
	AUTO_FREE int64_t *rows = xcalloc(session->entries.count, sizeof(*rows));
	for (size_t i = 0; went_well && i < session->entries.count; i++) {
		const struct entry *entry = &session->entries.items[i];
		rows[i] = entry->row;
		went_well = !entry->finding ||
			    store_put_anomaly(session->store, entry->finding, &rows[i]);
	}
	err = database_commit_if(session->store, went_well);
	if (err)
		return err;
	size_t kept = 0;
	for (size_t i = 0; i < session->entries.count; i++) {
		struct entry entry = session->entries.items[i];
		json_decref(entry.finding);
		if (!entry.is_finished)
			session->entries.items[kept++] = (struct entry){ entry.number, rows[i] };
	}
	session->entries.count = kept;
	return NULL;
}

static void take_sample(void *context, const struct sample *sample)
{
	watcher_add(((struct session *)context)->watcher, sample);
}

static void count_lost(void *context, uint64_t samples)
{
	((struct session *)context)->lost += samples;
}

// The program runs on whatever becomes of the store.
static struct error *follow(struct session *session, struct meter *meter)
{
	struct error *err = NULL;
	for (bool has_ended = false; !err && !has_ended;) {
		err = meter_wait(meter, STORE_EACH_NS, &has_ended);
		struct error *store_err = store_findings(session);
		if (store_err)
			NOTICE_ONCE("%s; trying again", store_err->message);
		error_free(store_err);
	}
	struct watcher_totals totals = watcher_finish(session->watcher);
	error_print(store_findings(session));
	VEC_EACH(entry, &session->entries)
		json_decref(entry->finding);
	vec_free(&session->entries);
	notice("%s finding%s; %s of %s windows were anomalous", COUNT(totals.findings),
	       text_plural(totals.findings), COUNT(totals.anomalous), COUNT(totals.windows));
	if (totals.unjudged || session->lost || session->unstored)
		notice("%s windows lacked a count and were not judged, %s samples were lost, and %s findings could not be stored",
		       COUNT(totals.unjudged), COUNT(session->lost), COUNT(session->unstored));
	return err;
}

static struct error *watch(const struct options *chosen, int *status, int *wait_status)
{
	AUTO(model_free) struct model *model = NULL;
	struct error *err = model_load(chosen->model_path, &model);
	if (err)
		return err;
	AUTO_COLLECTION struct collection collection = { 0 };
	err = collection_repeat(&model->origin, &chosen->simulation, &collection);
	if (err)
		return error_wrap(err, "cannot watch with the model %s", chosen->model_path);
	AUTO(store_close) struct store *store = NULL;
	err = session_open_store(chosen->store_path, &store);
	if (err)
		return err;
	collection_announce(&collection);

	struct session session = { .store = store };
	AUTO(stacker_free) struct stacker *stacker = stacker_new(true, NULL);
	AUTO(watcher_free)
	struct watcher *watcher = watcher_new(&(struct watcher_settings){
		model, &collection.origin, stacker, text_base_name(*chosen->command),
		chosen->least_windows ?: 2 * model->window, take_finding, &session });
	session.watcher = watcher;
	struct meter_request request = collection_request(
		&collection, chosen->command,
		stacker_sink(stacker,
			     (struct sample_sink){ &session, take_sample, .on_lost = count_lost }));
	request.sampling.wants_stacks = true;
	AUTO(meter_free) struct meter *meter = NULL;
	err = meter_start(&request, &meter, status) ?: follow(&session, meter);
	if (!err)
		*wait_status = meter_wait_status(meter);
	return err;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .store_path = DEFAULT_STORE };
	command_parse_in_order(&parser, argc, argv, &chosen);
	int status = EXIT_OWN_FAILURE, wait_status = 0;
	struct error *err = watch(&chosen, &status, &wait_status);
	if (!err)
		return relay_exit_code(wait_status);
	error_print(err);
	return status;
}

const struct command detect_watch_command = {
	.name = "watch",
	.summary = "Apply a model to a program as it runs",
	.usage_status = EXIT_OWN_FAILURE,
	.run = run,
	.argp = &parser,
	.exits = EXITS_AS_PROGRAM,
};
