#include "base/clock.h"
#include "base/exec.h"
#include "base/json.h"
#include "base/notice.h"
#include "cli/detect/detect.h"
#include "cli/output.h"
#include "counters/detect/collection.h"
#include "counters/detect/input.h"

#include <math.h>

#define LONGEST_PERIOD (INT64_C(1) << 40)
#define DEFAULT_SAMPLES "perfguard-samples.csv"
#define FLUSH_NS NS_PER_S

static struct {
	char *events, **command;
	struct collection_options wanted;
	const char *output_path;
	bool is_quiet;
} chosen = { .output_path = DEFAULT_SAMPLES };

static void parse_period(struct argp_state *state, char *text)
{
	char *equals = strrchr(text, '=');
	chosen.wanted.period =
		option_count(state, "--period", equals ? equals + 1 : text, 1, LONGEST_PERIOD);
	chosen.wanted.period_event = equals ? text : NULL;
	if (equals)
		*equals = '\0';
}

static void check_options(struct argp_state *state)
{
	option_need_program(state, chosen.command);
	chosen.wanted.events = chosen.events;
	chosen.wanted.simulation = chosen_simulation;
	if (chosen.wanted.wants_software && chosen.wanted.simulation.is_enabled)
		argp_error(state, "give either --software or --simulate, not both");
}

static const struct option_row options[] = {
	{ "output", 'o', "FILE",
	  "Write the samples here (default: " DEFAULT_SAMPLES "; - is standard output)",
	  .output_stream = &chosen.output_path },
	{ "event", 'e', "EVENTS", "Count these events (default: " CONTROL_FLOW_EVENTS ")",
	  .list = &chosen.events },
	{ "period", 'c', "[EVENT=]N",
	  "Take a sample each N of EVENT (default: instructions=524288; on a timer, task-clock=5000000, in ns)",
	  .parse = parse_period },
	{ "software", 0, NULL, "Use software events on a timer: " TIMER_EVENTS,
	  .flag = &chosen.wanted.wants_software },
	QUIET_OPTION(&chosen.is_quiet),
	{ 0 },
};

struct sample_file {
	FILE *file;
	int64_t start_ns;
	uint64_t samples, lost, throttles;
};

static void write_sample(void *context, const struct sample *sample)
{
	struct sample_file *written = context;
	written->samples++;
	fprintf(written->file, "%.6f,%d", (double)(sample->time_ns - written->start_ns) / NS_PER_S,
		sample->tid);
	for (size_t i = 0; i < sample->event_count; i++)
		fprintf(written->file, isnan(sample->counts[i]) ? "," : ",%.0f", sample->counts[i]);
	fputc('\n', written->file);
}

static void write_heading(const char *event, FILE *file)
{
	fprintf(file, strchr(event, ',') ? ",\"%s\"" : ",%s", event);
}

static void write_header(const struct collection *collection, const char *program, FILE *file)
{
	const struct origin *origin = &collection->origin;
	AUTO_JSON json_t *header = json_pack("{si so}", "version", SAMPLES_VERSION, "program",
					     json_text(text_base_name(program)));
	json_object_update_new(header, origin_json(origin));
	for (size_t i = 0; i < origin->events.count; i++)
		if (collection->stand_ins[i])
			json_object_set_new(json_array_get(json_object_get(header, "events"), i),
					    "stand_in", json_string(collection->stand_ins[i]));
	fputs(SAMPLES_MARK, file);
	json_print_line(header, file);
	fputs("time_s,tid", file);
	write_heading(origin->period_event, file);
	VEC_EACH(event, &origin->events)
		write_heading(*event, file);
	fputc('\n', file);
}

static void summarise(const struct sample_file *written, const char *path, bool is_quiet)
{
	if (!written->samples)
		notice("wrote 0 samples to %s; the program ended within one period, so try "
		       "a shorter one with -c",
		       path);
	else if (!is_quiet)
		notice("wrote %s sample%s to %s", COUNT(written->samples),
		       text_plural(written->samples), path);
	if (written->lost || written->throttles)
		notice("%s samples were lost, and sampling was throttled %s times; "
		       "try a longer period",
		       COUNT(written->lost), COUNT(written->throttles));
}

static struct error *collect(struct command_ending *ending)
{
	AUTO_COLLECTION struct collection collection = { 0 };
	AUTO_OUTPUT struct output output = { 0 };
	AUTO_FREE char *program = NULL;
	struct error *err = exec_find(*chosen.command, &program, &ending->failure_status);
	if (!err)
		err = output_open(chosen.output_path, STDOUT_FILENO, chosen.command, &output);
	if (!err)
		err = collection_choose(&chosen.wanted, &collection);
	if (err)
		return err;
	if (!chosen.is_quiet)
		collection_announce(&collection);
	origin_warn_of_untrusted(&collection.origin);
	struct sample_file written = { output.stream, clock_now_ns() };
	struct meter_request request = collection_request(
		&collection, chosen.command,
		(struct sample_sink){ &written, write_sample, .lost = &written.lost,
				      .throttles = &written.throttles });
	AUTO(meter_free) struct meter *meter = NULL;
	err = meter_start(&request, &meter, &ending->failure_status);
	if (err)
		return err;
	write_header(&collection, *chosen.command, output_begin(&output));
	for (bool has_ended = false; !err && !has_ended;) {
		err = meter_wait(meter, FLUSH_NS, &has_ended);
		error_free(output_flush(&output)); // The program runs on, and the failure is kept.
	}
	err = err ?: output_flush(&output);
	if (err)
		return err;
	summarise(&written, output.name, chosen.is_quiet);
	ending->wait_status = meter_wait_status(meter);
	return NULL;
}

static int run(void)
{
	struct command_ending ending = { EXIT_OWN_FAILURE };
	return command_finish_as_program(collect(&ending), &ending);
}

const struct command detect_collect_command = {
	.name = "collect",
	.summary = "Sample a program's counts into a file",
	.usage = "-- PROGRAM [ARGUMENT...]",
	.description =
		"Sample each thread's counts, for 'perfguard detect train' or 'perfguard detect score'.\v"
		"It uses the CPU's events if it has them all, and otherwise the simulated PMU.",
	.options = { options, check_options, &simulate_options },
	.operands = { .all = &chosen.command },
	.exits_as_program = true,
	.run = run,
};
