#include "base/clock.h"
#include "base/exec.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "counters/explain/print.h"
#include "pmu/event.h"
#include "pmu/meter.h"
#include "pmu/plan.h"
#include "pmu/series.h"
#include "pmu/trust_file.h"

enum { MOST_RUNS = 100000 };

static struct {
	char *events, **command;
	pid_t pid;
	uint64_t runs, warm_ups;
	int64_t interval_ns;
	const char *output_path;
	bool as_json, lists_events;
} chosen = { .runs = 1 };

static void check_options(struct argp_state *state)
{
	if (!chosen.lists_events)
		option_need_target(state, chosen.command, chosen.pid);
	if (!chosen.command && (chosen.runs > 1 || chosen.warm_ups))
		argp_error(state, "--repeat and --warm-up need a program to run");
	if (chosen.interval_ns && chosen.runs > 1)
		argp_error(state, "--interval and --repeat cannot be combined");
}

static void parse_interval(struct argp_state *state, char *text)
{
	chosen.interval_ns = option_duration_ns(state, "--interval", text, NS_PER_MS);
	if (chosen.interval_ns < NS_PER_MS)
		argp_error(state, "--interval takes 1ms or more");
}

static const struct option_row options[] = {
	{ "event", 'e', "EVENTS",
	  "Count these events, spelled as for perf or libpfm4, and not the usual ones",
	  .list = &chosen.events },
	{ "repeat", 'r', "N", "Run N times, and give the mean and the spread",
	  .count = &chosen.runs, .least = 1, .most = MOST_RUNS },
	{ "warm-up", 0, "N", "First run N times without keeping the counts",
	  .count = &chosen.warm_ups, .most = MOST_RUNS },
	{ "interval", 'I', "DURATION",
	  "Give the counts of each interval of this length (a bare number is milliseconds)",
	  .parse = parse_interval },
	{ "pid", 'p', "PID",
	  "Count this running process, until it ends, PROGRAM does, or you press Ctrl-C",
	  .pid = &chosen.pid },
	{ "output", 'o', "FILE",
	  "Write the counts here (default: standard error; - is standard output)",
	  .output_stream = &chosen.output_path },
	FORMAT_OPTION(&chosen.as_json, "a line for each block"),
	{ "list", 0, NULL, "List the events' names, and exit", .flag = &chosen.lists_events },
	{ 0 },
};

struct stat_job {
	struct meter_request request;
	struct trust *trust;
	struct output output;
	bool was_interrupted;
	struct command_ending ending;
};

static char *make_title(void)
{
	if (chosen.pid)
		return xasprintf("process %d", chosen.pid);
	char *title = NULL;
	for (char **word = chosen.command; *word; word++)
		text_append(&title, " ", *word);
	return title;
}

static struct error *print_block(struct stat_job *job, struct count_block *block)
{
	block->title = make_title();
	trust_mark(job->trust, block);
	FILE *out = output_begin(&job->output);
	if (chosen.as_json)
		json_print_new(explain_json(block), out);
	else
		explain_print_text(block, out);
	count_block_clear(block);
	return output_flush(&job->output);
}

static struct error *print_intervals(struct stat_job *job, struct meter *meter)
{
	int64_t start_ns = clock_now_ns(), interval_ns = chosen.interval_ns;
	AUTO_BLOCK struct count_block before = count_block_new();
	struct error *err = NULL;
	for (bool has_ended = false; !err && !has_ended;) {
		struct count_block after = count_block_new();
		int64_t late_ns = (clock_now_ns() - start_ns) % interval_ns;
		err = meter_wait(meter, interval_ns - late_ns, &has_ended);
		if (!err)
			err = meter_read(meter, &after);
		if (!err) {
			struct count_block interval = series_interval(&before, &after);
			err = print_block(job, &interval);
		}
		count_block_clear(&before);
		before = after;
	}
	return err;
}

// With no series to add to, it is a warm-up.
static struct error *run_once(struct stat_job *job, struct series *series)
{
	AUTO(meter_free) struct meter *meter = NULL;
	struct error *err = meter_start(&job->request, &meter, &job->ending.failure_status);
	if (err)
		return err;
	bool has_ended;
	if (series && chosen.interval_ns) {
		err = print_intervals(job, meter);
		if (err && job->request.command) // It still needs us to pass on its signals.
			error_free(meter_wait(meter, -1, &has_ended));
	} else {
		AUTO_BLOCK struct count_block block = count_block_new();
		err = meter_finish(meter, &block);
		// A run that was cut short would spoil the mean of whole ones.
		if (!err && series && !(meter_was_interrupted(meter) && series->runs.count))
			series_add(series, &block);
	}
	job->ending.wait_status = meter_wait_status(meter) ?: job->ending.wait_status;
	job->was_interrupted = meter_was_interrupted(meter);
	return err;
}

static struct error *measure(struct stat_job *job)
{
	struct series series = { 0 };
	struct error *err = NULL;
	for (unsigned i = 0; !err && !job->was_interrupted && i < chosen.warm_ups + chosen.runs;
	     i++)
		err = run_once(job, i < chosen.warm_ups ? NULL : &series);
	if (series.runs.count) {
		struct count_block summary = series_summarise(&series);
		struct error *print_err = print_block(job, &summary);
		if (err)
			error_free(print_err);
		else
			err = print_err;
	}
	series_clear(&series);
	return err;
}

static bool is_listed(const char *list, const char *event)
{
	AUTO_SPELLINGS spelling_vec listed = { 0 };
	error_free(spelling_split(list, &listed));
	VEC_EACH(entry, &listed)
		if (event_name_is_same(entry->text, event))
			return true;
	return false;
}

static void complete_events(const struct trust *trust)
{
	if (!chosen.events)
		chosen.events = chosen_simulation.is_enabled ? xstrdup(SIMULATED_DEFAULT_EVENTS)
							     : plan_default_events();
	for (enum disturbance cause = 0; cause < DISTURBANCES; cause++) {
		const char *event = trust_correcting_event(trust, cause);
		if (event && !is_listed(chosen.events, event))
			text_append(&chosen.events, ",", event);
	}
}

static int list_events(void)
{
	if (chosen_simulation.is_enabled) {
		for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++)
			puts(simulated_event_name(event));
	} else {
		AUTO_STRINGS string_vec names = event_names();
		VEC_EACH(name, &names)
			puts(*name);
	}
	return command_finish(NULL) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
}

static int run(void)
{
	const struct simulation *simulation = simulation_if_enabled(&chosen_simulation);
	AUTO(trust_free) struct trust *trust = trust_load(simulation);
	complete_events(trust);
	if (chosen.lists_events)
		return list_events();

	struct stat_job job = {
		.request = { chosen.events, chosen.command, chosen.pid, .simulation = simulation },
		.trust = trust,
		.ending = { EXIT_OWN_FAILURE },
	};
	struct error *err =
		output_open(chosen.output_path, STDERR_FILENO, chosen.command, &job.output);
	if (!err)
		err = measure(&job);
	output_close(&job.output);
	return command_finish_as_program(err, &job.ending);
}

const struct command stat_command = {
	.name = "stat",
	.summary = "Count a program's CPU events, and explain them",
	.usage = "-- PROGRAM [ARGUMENT...]\n-p PID [-- PROGRAM [ARGUMENT...]]",
	.description =
		"Count the CPU events of a program, with its threads and children, and say what limits its speed.",
	.options = { options, check_options, &simulate_options },
	.operands = { .all = &chosen.command },
	.exits_as_program = true,
	.run = run,
};
