#include "base/exec.h"
#include "base/notice.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/record/run.h"
#include "model/store/writer.h"
#include "pmu/spelling.h"
#include "report/provenance.h"

#include <inttypes.h>

// Not round, so that sampling does not keep step with the program's own timers.
enum { DEFAULT_FREQUENCY_HZ = 999 };
enum { HIGHEST_FREQUENCY_HZ = 1000000 };
enum { KIB = 1024, MOST_STACK_BYTES = 63 * KIB }; // A sample is at most 64 KiB.
enum { OPTION_STACK_SIZE = 256, OPTION_COUNT };

struct record_choices {
	struct shared_choices shared;
	struct meter_request request;
	const char *store_path;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENT", 0,
	  "Sample this event (default: cycles, or the CPU clock if there is no PMU; when simulated, instructions)" },
	{ "frequency", 'F', "HZ", 0, "Take this many samples a second (default: 999)" },
	{ "period", 'c', "N", 0, "Take a sample each N events" },
	{ "count", OPTION_COUNT, "N", 0, "The same as --period, as perf spells it" },
	{ "pid", 'p', "PID", 0,
	  "Sample this running process, until it ends, PROGRAM does, or you press Ctrl-C" },
	STORE_OPTION("the recording"),
	{ "stack-size", OPTION_STACK_SIZE, "SIZE", 0,
	  "Copy this much of each stack, at most 63K (default: 32K; a bare number is KiB)" },
	{ 0, 'g', 0, 0, "Take stacks, as for perf; they always are" },
	QUIET_OPTION,
	{ 0 },
};

static void check_options(struct argp_state *state, struct record_choices *chosen)
{
	struct meter_request *request = &chosen->request;
	option_need_target(state, &chosen->shared);
	if (request->sampling.period && request->sampling.frequency_hz)
		argp_error(state, "give either --frequency or --period, not both");
	if (!request->sampling.period && !request->sampling.frequency_hz)
		request->sampling.frequency_hz = DEFAULT_FREQUENCY_HZ;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct record_choices *chosen = state->input;
	struct meter_request *request = &chosen->request;
	switch (key) {
	case 'e':
		if (request->events || !spelling_is_single(value))
			argp_error(state,
				   "a recording is of one event; record again for each other");
		request->events = value;
		return 0;
	case 'F':
		request->sampling.frequency_hz =
			option_count(state, "--frequency", value, 1, HIGHEST_FREQUENCY_HZ);
		return 0;
	case 'c':
	case OPTION_COUNT:
		request->sampling.period = option_count(state, key == 'c' ? "--period" : "--count",
							value, 1, INT64_MAX);
		return 0;
	case OPTION_STACK_SIZE:
		request->sampling.stack_size =
			option_size_bytes(state, "--stack-size", value, KIB, MOST_STACK_BYTES);
		return 0;
	case 'o':
		chosen->store_path = option_output_file(state, value);
		return 0;
	case 'g':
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
	"Sample a program, its threads and its children, with whole stacks. 'perfguard report' shows the result.",
	(const struct argp_child[]){ SIMULATION_CHILD, { 0 } },
};

static void print_summary(const struct recording *recording, const char *store_path)
{
	AUTO_FREE char *summary = provenance_summary(recording);
	notice("recording %" PRId64 " in %s: %s.", recording->id, store_path, summary);
	AUTO_STRINGS string_vec remarks = provenance_remarks(recording);
	VEC_EACH(remark, &remarks)
		notice("%s", *remark);
	if (!recording->all.samples)
		notice("Sample more often, with a higher -F or a lower -c, or for longer.");
}

static int run(int argc, char **argv)
{
	struct record_choices chosen = { .store_path = DEFAULT_STORE };
	command_parse(&record_command, argc, argv, &chosen);
	chosen.request.command = chosen.shared.operands;
	chosen.request.pid = chosen.shared.pid;
	chosen.request.simulation = simulation_if_enabled(&chosen.shared.simulation);
	if (chosen.request.simulation && !chosen.request.events)
		chosen.request.events = "instructions";
	AUTO(recording_free) struct recording *recording = recording_new();
	int status;
	struct error *err = record_run(chosen.request, chosen.store_path, recording, &status);
	if (!err && !chosen.shared.is_quiet)
		print_summary(recording, chosen.store_path);
	return command_finish_as_program(err, &(struct command_ending){ status, status });
}

const struct command record_command = {
	.name = "record",
	.summary = "Sample where a program spends its time or events",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_OWN_FAILURE,
	.exits = EXITS_AS_PROGRAM,
	.run = run,
};
