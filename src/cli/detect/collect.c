#include "base/clock.h"
#include "base/exec.h"
#include "base/notice.h"
#include "base/relay.h"
#include "cli/detect/detect.h"
#include "cli/option.h"
#include "cli/output.h"
#include "counters/spelling.h"
#include "detect/collection.h"
#include "detect/input.h"
#include "explain/print.h"

#include <math.h>

#define LONGEST_PERIOD (INT64_C(1) << 40)
#define FLUSH_NS NS_PER_S

enum { OPTION_SOFTWARE = 0x7300 };

struct options {
	struct collection_wish wish;
	const char *output;
	char *events, **command;
};

static const struct argp_option options[] = {
	{ "output", 'o', "FILE", 0, "Write the samples here (default: perfguard-samples.csv)" },
	{ "events", 'e', "LIST", 0, "Count these (default: " CONTROL_FLOW_EVENTS ")" },
	{ "period", 'c', "[EVENT=]N", 0,
	  "Sample each N of EVENT (default: instructions=524288; on a timer, task-clock=5000000, in ns)" },
	{ "software", OPTION_SOFTWARE, 0, 0, "Use software events on a timer: " TIMER_EVENTS },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->wish.simulation;
		return 0;
	case 'o':
		chosen->output = value;
		return 0;
	case 'e':
		spelling_append(&chosen->events, value);
		chosen->wish.events = chosen->events;
		return 0;
	case 'c': {
		char *equals = strrchr(value, '=');
		chosen->wish.period = option_whole(state, "--period", equals ? equals + 1 : value,
						   1, LONGEST_PERIOD);
		chosen->wish.period_event = equals ? value : NULL;
		if (equals)
			*equals = '\0';
		return 0;
	}
	case OPTION_SOFTWARE:
		chosen->wish.wants_software = true;
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->command)
			argp_error(state, "name a program to start, after --");
		if (chosen->wish.wants_software && chosen->wish.simulation.is_enabled)
			argp_error(state, "choose one of --software and --simulate");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "-- PROGRAM [ARGUMENT...]",
	"Sample each thread's counts, for 'detect train' or 'detect score'. It uses the CPU's events if it has them all, and otherwise the simulated PMU. It exits as the program does.",
	(const struct argp_child[]){ { &simulation_argp }, { 0 } }
};

struct recorder {
	FILE *file;
	int64_t start_ns;
	uint64_t samples, lost, throttles;
};

static void write_sample(void *context, const struct sample *sample)
{
	struct recorder *recorder = context;
	recorder->samples++;
	fprintf(recorder->file, "%.6f,%d",
		(double)(sample->time_ns - recorder->start_ns) / NS_PER_S, sample->tid);
	for (size_t i = 0; i < sample->event_count; i++)
		fprintf(recorder->file, isnan(sample->counts[i]) ? "," : ",%.0f",
			sample->counts[i]);
	fputc('\n', recorder->file);
}

static void count_lost(void *context, uint64_t samples)
{
	((struct recorder *)context)->lost += samples;
}

static void count_throttle(void *context)
{
	((struct recorder *)context)->throttles++;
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
	explain_print_line(header, file);
	fputs("time_s,tid", file);
	write_heading(origin->period_event, file);
	VEC_EACH(event, &origin->events)
		write_heading(*event, file);
	fputc('\n', file);
}

static void summarise(const struct recorder *recorder, const char *path)
{
	notice("wrote %s sample%s to %s%s", COUNT(recorder->samples),
	       text_plural(recorder->samples), path,
	       recorder->samples
		       ? ""
		       : "; the program ended within one period, so try a shorter one with -c");
	if (recorder->lost || recorder->throttles)
		notice("%s samples were lost, and sampling was throttled %s times; try a longer period",
		       COUNT(recorder->lost), COUNT(recorder->throttles));
}

static struct error *collect(const struct options *chosen, int *status, int *wait_status)
{
	AUTO_COLLECTION struct collection collection = { 0 };
	AUTO_OUTPUT struct output output = { 0 };
	AUTO_FREE char *program = NULL;
	struct error *err = exec_find(*chosen->command, &program, status) ?: collection_choose(&chosen->wish, &collection)
		?: output_open(chosen->output, STDOUT_FILENO, chosen->command, &output);
	if (err)
		return err;
	collection_announce(&collection);
	struct recorder recorder = { output.stream, clock_now_ns() };
	struct meter_request request = collection_request(
		&collection, chosen->command,
		(struct sample_sink){ &recorder, write_sample, .on_lost = count_lost,
				      .on_throttle = count_throttle });
	AUTO(meter_free) struct meter *meter = NULL;
	err = meter_start(&request, &meter, status);
	if (err)
		return err;
	write_header(&collection, *chosen->command, output_begin(&output));
	for (bool has_ended = false; !err && !has_ended;) {
		err = meter_wait(meter, FLUSH_NS, &has_ended);
		error_free(output_flush(&output)); // The program runs on, and the failure is kept.
	}
	err = err ?: output_flush(&output);
	if (err)
		return err;
	summarise(&recorder, output.name);
	*wait_status = meter_wait_status(meter);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .output = "perfguard-samples.csv" };
	command_parse_in_order(&parser, argc, argv, &chosen);
	int status = EXIT_OWN_FAILURE, wait_status = 0;
	struct error *err = collect(&chosen, &status, &wait_status);
	free(chosen.events);
	if (!err)
		return relay_exit_code(wait_status);
	error_print(err);
	return status;
}

const struct command detect_collect_command = {
	.name = "collect",
	.summary = "Sample a program's counts into a file",
	.usage_status = EXIT_OWN_FAILURE,
	.run = run,
	.argp = &parser,
	.exits = EXITS_AS_PROGRAM,
};
