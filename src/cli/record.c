#include "base/exec.h"
#include "base/notice.h"
#include "base/relay.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/simulation.h"
#include "counters/spelling.h"
#include "record/run.h"
#include "report/provenance.h"
#include "store/writer.h"

#include <inttypes.h>

// Not round, so that sampling does not keep step with the program's own timers.
enum { DEFAULT_FREQUENCY_HZ = 999 };
enum { OPTION_STACK_SIZE = 256, MOST_STACK_KIB = 63 }; // A sample is at most 64 KiB.

struct options {
	struct meter_request request;
	struct simulation simulation;
	const char *store_path;
	bool is_quiet;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENT", 0,
	  "The event to sample (default: cycles, or the CPU clock if there is no PMU; when simulated, instructions)" },
	{ "frequency", 'F', "HZ", 0, "Take this many samples a second (default: 999)" },
	{ "count", 'c', "N", 0, "Take a sample each N events" },
	{ "pid", 'p', "PID", 0,
	  "Sample this running process, until it ends, PROGRAM does, or you press Ctrl-C" },
	{ "output", 'o', "STORE", 0,
	  "Add the recording to this file (default: " DEFAULT_STORE ")" },
	{ "stack-size", OPTION_STACK_SIZE, "KIB", 0,
	  "Copy this much of each stack (default: 32; at most 63)" },
	{ 0, 'g', 0, 0, "Take stacks, as for perf; they always are" },
	{ "quiet", 'q', 0, 0, "Print no summary" },
	{ 0 },
};

static void check_options(struct argp_state *state, struct options *chosen)
{
	struct meter_request *request = &chosen->request;
	if (!request->command && !request->pid)
		argp_error(state, "name the program to sample after --, or a running one with -p");
	if (request->sampling.period && request->sampling.frequency_hz)
		argp_error(state, "give -F or -c, not both");
	if (!request->sampling.period && !request->sampling.frequency_hz)
		request->sampling.frequency_hz = DEFAULT_FREQUENCY_HZ;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	struct meter_request *request = &chosen->request;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->simulation;
		return 0;
	case 'e':
		if (request->events || !spelling_is_single(value))
			argp_error(state,
				   "a recording is of one event; record again for each other");
		request->events = value;
		return 0;
	case 'F':
		request->sampling.frequency_hz = option_whole(state, "-F", value, 1, 1000000);
		return 0;
	case 'c':
		request->sampling.period = option_whole(state, "-c", value, 1, INT64_MAX);
		return 0;
	case 'p':
		request->pid = (pid_t)option_whole(state, "-p", value, 1, INT32_MAX);
		return 0;
	case OPTION_STACK_SIZE:
		request->sampling.stack_size =
			option_whole(state, "--stack-size", value, 1, MOST_STACK_KIB) << 10;
		return 0;
	case 'o':
		chosen->store_path = value;
		return 0;
	case 'g':
		return 0;
	case 'q':
		chosen->is_quiet = true;
		return 0;
	case ARGP_KEY_ARG:
		request->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		check_options(state, chosen);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]\n-p PID [-- sleep SECONDS]",
	"Sample a program, its threads and its children, with whole stacks. 'perfguard report' shows the result.\v"
	"Exits as the program does. Its own failures are 125; and 126 or 127 if the program cannot start.",
	(const struct argp_child[]){ { &simulation_argp }, { 0 } },
};

static void print_summary(const struct recording *recording, const char *store_path)
{
	AUTO_FREE char *summary = provenance_summary(recording);
	notice("recording %" PRId64 " in %s: %s.", recording->id, store_path, summary);
	__attribute__((cleanup(line_vec_free))) line_vec remarks = provenance_remarks(recording);
	VEC_EACH(remark, &remarks)
		notice("%s", *remark);
	if (!recording->all.samples)
		notice("Sample more often, with a higher -F or a lower -c, or for longer.");
}

static int run(int argc, char **argv)
{
	struct options chosen = { .store_path = DEFAULT_STORE };
	command_parse_in_order(&parser, argc, argv, &chosen);
	chosen.request.simulation = simulation_if_enabled(&chosen.simulation);
	if (chosen.request.simulation && !chosen.request.events)
		chosen.request.events = "instructions";
	AUTO(recording_free) struct recording *recording = recording_new();
	int status;
	struct error *err = record_run(chosen.request, chosen.store_path, recording, &status);
	if (err) {
		error_print(err);
		return status;
	}
	if (!chosen.is_quiet)
		print_summary(recording, chosen.store_path);
	return relay_exit_code(status);
}

const struct command record_command = {
	.name = "record",
	.summary = "Sample where a program spends its time or events",
	.usage_status = EXIT_OWN_FAILURE,
	.run = run,
	.argp = &parser,
	.exits = EXITS_AS_PROGRAM,
};
