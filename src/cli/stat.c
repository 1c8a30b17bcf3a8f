#include "base/clock.h"
#include "base/exec.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/option.h"
#include "cli/output.h"
#include "counters/explain/print.h"
#include "pmu/event.h"
#include "pmu/meter.h"
#include "pmu/plan.h"
#include "pmu/series.h"
#include "pmu/trust_file.h"

enum { OPTION_WARM_UP = 256, OPTION_LIST };
enum { MOST_RUNS = 100000 };

struct stat_choices {
	struct shared_choices shared;
	unsigned runs, warm_ups;
	int64_t interval_ns;
	const char *output_path;
	bool lists_events;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENTS", 0,
	  "Count these events, spelled as for perf or libpfm4, and not the usual ones" },
	{ "repeat", 'r', "N", 0, "Run N times, and give the mean and the spread" },
	{ "warm-up", OPTION_WARM_UP, "N", 0, "First run N times without keeping the counts" },
	{ "interval", 'I', "DURATION", 0,
	  "Give the counts of each interval of this length (a bare number is milliseconds)" },
	{ "pid", 'p', "PID", 0,
	  "Count this running process, until it ends, PROGRAM does, or you press Ctrl-C" },
	{ "output", 'o', "FILE", 0,
	  "Write the counts here (default: standard error; - is standard output)" },
	FORMAT_OPTION("a line for each block"),
	{ "list", OPTION_LIST, 0, 0, "List the events' names, and exit" },
	{ 0 },
};

static void check_options(struct argp_state *state, const struct stat_choices *chosen)
{
	if (!chosen->lists_events)
		option_need_target(state, &chosen->shared);
	if (!chosen->shared.operands && (chosen->runs > 1 || chosen->warm_ups))
		argp_error(state, "--repeat and --warm-up need a program to run");
	if (chosen->interval_ns && chosen->runs > 1)
		argp_error(state, "--interval and --repeat cannot be combined");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct stat_choices *chosen = state->input;
	switch (key) {
	case 'r':
		chosen->runs = option_count(state, "--repeat", value, 1, MOST_RUNS);
		return 0;
	case OPTION_WARM_UP:
		chosen->warm_ups = option_count(state, "--warm-up", value, 0, MOST_RUNS);
		return 0;
	case 'I':
		chosen->interval_ns = option_duration_ns(state, "--interval", value, NS_PER_MS);
		if (chosen->interval_ns < NS_PER_MS)
			argp_error(state, "--interval takes 1ms or more");
		return 0;
	case 'o':
		chosen->output_path = option_output_stream(state, value);
		return 0;
	case OPTION_LIST:
		chosen->lists_events = true;
		return 0;
	case ARGP_KEY_END:
		check_options(state, chosen);
		return 0;
	default:
		return option_parse_shared(key, value, state, &chosen->shared);
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]\n-p PID [-- PROGRAM [ARGUMENT...]]",
	"Count the CPU events of a program, with its threads and children, and say what limits its speed.",
	(const struct argp_child[]){ SIMULATION_CHILD, { 0 } },
};

struct stat_job {
	const struct stat_choices *chosen;
	struct meter_request request;
	struct trust *trust;
	struct output output;
	bool was_interrupted;
	struct command_ending ending;
};

static char *make_title(const struct stat_choices *chosen)
{
	if (chosen->shared.pid)
		return xasprintf("process %d", chosen->shared.pid);
	char *title = NULL;
	for (char **word = chosen->shared.operands; *word; word++)
		text_append(&title, " ", *word);
	return title;
}

static struct error *print_block(struct stat_job *job, struct count_block *block)
{
	block->title = make_title(job->chosen);
	trust_mark(job->trust, block);
	FILE *out = output_begin(&job->output);
	if (job->chosen->shared.as_json)
		json_print_new(explain_json(block), out);
	else
		explain_print_text(block, out);
	count_block_clear(block);
	return output_flush(&job->output);
}

static struct error *print_intervals(struct stat_job *job, struct meter *meter)
{
	int64_t start_ns = clock_now_ns(), interval_ns = job->chosen->interval_ns;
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
	if (series && job->chosen->interval_ns) {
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
	const struct stat_choices *chosen = job->chosen;
	struct series series = { 0 };
	struct error *err = NULL;
	for (unsigned i = 0; !err && !job->was_interrupted && i < chosen->warm_ups + chosen->runs;
	     i++)
		err = run_once(job, i < chosen->warm_ups ? NULL : &series);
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

static void complete_events(struct stat_choices *chosen, const struct trust *trust)
{
	if (!chosen->shared.events)
		chosen->shared.events = chosen->shared.simulation.is_enabled
						? xstrdup(SIMULATED_DEFAULT_EVENTS)
						: plan_default_events();
	for (enum disturbance cause = 0; cause < DISTURBANCES; cause++) {
		const char *event = trust_correcting_event(trust, cause);
		if (event && !is_listed(chosen->shared.events, event))
			text_append(&chosen->shared.events, ",", event);
	}
}

static int list_events(const struct stat_choices *chosen)
{
	if (chosen->shared.simulation.is_enabled) {
		for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++)
			puts(simulated_event_name(event));
	} else {
		AUTO_STRINGS string_vec names = event_names();
		VEC_EACH(name, &names)
			puts(*name);
	}
	return command_finish(NULL) ? EXIT_OWN_FAILURE : EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	struct stat_choices chosen = { .runs = 1 };
	command_parse(&stat_command, argc, argv, &chosen);
	const struct simulation *simulation = simulation_if_enabled(&chosen.shared.simulation);
	AUTO(trust_free) struct trust *trust = trust_load(simulation);
	complete_events(&chosen, trust);
	AUTO_FREE char *events = chosen.shared.events;
	if (chosen.lists_events)
		return list_events(&chosen);

	struct stat_job job = {
		.chosen = &chosen,
		.request = { events, chosen.shared.operands, chosen.shared.pid,
			     .simulation = simulation },
		.trust = trust,
		.ending = { EXIT_OWN_FAILURE },
	};
	struct error *err =
		output_open(chosen.output_path, STDERR_FILENO, chosen.shared.operands, &job.output);
	if (!err)
		err = measure(&job);
	output_close(&job.output);
	return command_finish_as_program(err, &job.ending);
}

const struct command stat_command = {
	.name = "stat",
	.summary = "Count a program's CPU events, and explain them",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_OWN_FAILURE,
	.exits = EXITS_AS_PROGRAM,
	.run = run,
};
