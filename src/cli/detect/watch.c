#include "base/exec.h"
#include "base/notice.h"
#include "cli/detect/anomaly_queue.h"
#include "cli/detect/detect.h"
#include "counters/detect/collection.h"
#include "counters/detect/model_file.h"
#include "counters/detect/watcher.h"
#include "counters/record/run.h"
#include "model/store/writer.h"
#include "report/anomalies.h"

#define STORE_EACH_NS (250 * NS_PER_MS)

enum { MOST_NOTICES = 20, MOST_PERSISTENCE = 1000000 };

static struct {
	char **command;
	const char *model_path, *store_path;
	uint64_t least_windows;
	bool is_quiet;
} chosen = { .store_path = DEFAULT_STORE };

static void check_options(struct argp_state *state)
{
	option_need_program(state, chosen.command);
	if (!chosen.model_path)
		argp_error(state, "name the model, with -m");
}

static const struct option_row options[] = {
	MODEL_OPTION(&chosen.model_path),
	STORE_OPTION(&chosen.store_path, "the anomalies"),
	{ "persist", 0, "N",
	  "An anomaly needs N anomalous windows in a row (default: twice a window's length, which one odd sample cannot cause)",
	  .count = &chosen.least_windows, .least = 1, .most = MOST_PERSISTENCE },
	QUIET_OPTION(&chosen.is_quiet),
	{ 0 },
};

struct watch_job {
	struct watcher watcher;
	struct anomaly_queue queue;
};

static void announce(const json_t *anomaly, int64_t number)
{
	if (number == MOST_NOTICES + 1)
		notice("further anomalies go only to the store");
	if (number > MOST_NOTICES)
		return;
	AUTO_FREE char *moves = anomaly_describe_moves(json_object_get(anomaly, "moved"));
	AUTO_FREE char *stack = anomaly_describe_stack(json_object_get(anomaly, "stack"));
	AUTO_FREE char *message =
		xasprintf("anomaly in thread %lld at %s: %s",
			  json_integer_value(json_object_get(anomaly, "tid")),
			  json_string_value(json_object_get(anomaly, "time")), moves);
	notice_with_detail(message, stack);
}

static void take_anomaly(void *context, const json_t *anomaly, int64_t number, bool is_finished)
{
	struct watch_job *job = context;
	if (is_finished) {
		anomaly_queue_finish(&job->queue, number, anomaly);
		return;
	}
	anomaly_queue_begin(&job->queue, number, anomaly);
	if (!chosen.is_quiet)
		announce(anomaly, number);
}

static void summarise(const struct watch_job *job)
{
	const struct watcher *totals = &job->watcher;
	if (!chosen.is_quiet)
		notice("%s finding%s; %s of %s windows were anomalous", COUNT(totals->findings),
		       text_plural(totals->findings), COUNT(totals->anomalous),
		       COUNT(totals->windows));
	if (totals->unjudged || totals->lost || job->queue.dropped)
		notice("%s windows lacked a count and were not judged, %s samples were lost, and "
		       "%s anomalies could not be stored",
		       COUNT(totals->unjudged), COUNT(totals->lost), COUNT(job->queue.dropped));
}

// The program runs on whatever becomes of the store.
static struct error *follow(struct watch_job *job, struct meter *meter)
{
	struct error *err = NULL;
	for (bool has_ended = false; !err && !has_ended;) {
		err = meter_wait(meter, STORE_EACH_NS, &has_ended);
		struct error *store_err = anomaly_queue_flush(&job->queue);
		if (store_err)
			NOTICE_ONCE("%s; trying again", store_err->message);
		error_free(store_err);
	}
	watcher_finish(&job->watcher);
	error_print(anomaly_queue_flush(&job->queue));
	anomaly_queue_clear(&job->queue);
	summarise(job);
	return err;
}

static struct error *watch(struct command_ending *ending)
{
	AUTO(model_free) struct model *model = NULL;
	struct error *err = model_load(chosen.model_path, &model);
	if (err)
		return err;
	AUTO_COLLECTION struct collection collection = { 0 };
	err = collection_repeat(&model->origin, &chosen_simulation, &collection);
	if (err)
		return error_wrap(err, "cannot watch with the model %s", chosen.model_path);
	AUTO(store_close) struct store *store = NULL;
	err = record_open_store(chosen.store_path, &store);
	if (err)
		return err;
	if (!chosen.is_quiet)
		collection_announce(&collection);
	origin_warn_of_untrusted(&collection.origin);

	struct watch_job job = { .queue.store = store };
	AUTO(resolver_free) struct resolver *resolver = resolver_new(true, NULL);
	job.watcher = (struct watcher){
		.model = model,
		.origin = &collection.origin,
		.resolver = resolver,
		.program = text_base_name(*chosen.command),
		.least_windows = chosen.least_windows ?: 2 * model->window,
		.on_finding = take_anomaly,
		.context = &job,
	};
	struct meter_request request = collection_request(
		&collection, chosen.command, resolver_sink(resolver, watcher_sink(&job.watcher)));
	request.sampling.wants_stacks = true;
	AUTO(meter_free) struct meter *meter = NULL;
	err = meter_start(&request, &meter, &ending->failure_status);
	if (!err)
		err = follow(&job, meter);
	if (!err)
		ending->wait_status = meter_wait_status(meter);
	return err;
}

static int run(void)
{
	struct command_ending ending = { EXIT_OWN_FAILURE };
	return command_finish_as_program(watch(&ending), &ending);
}

const struct command detect_watch_command = {
	.name = "watch",
	.summary = "Apply a model to a program as it runs",
	.usage = "-m MODEL -- PROGRAM [ARGUMENT...]",
	.description =
		"Sample a program as the model's training data was sampled, and tell when its counts become abnormal. 'perfguard report' shows the anomalies.",
	.options = { options, check_options, &simulate_options },
	.operands = { .all = &chosen.command },
	.exits_as_program = true,
	.run = run,
};
