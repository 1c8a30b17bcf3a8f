#include "base/notice.h"
#include "cli/command.h"
#include "counters/record/run.h"
#include "model/store/writer.h"
#include "pmu/spelling.h"
#include "report/provenance.h"

#include <inttypes.h>

// Not round, so that sampling does not keep step with the program's own timers.
enum { DEFAULT_FREQUENCY_HZ = 999 };
enum { HIGHEST_FREQUENCY_HZ = 1000000 };
enum { KIB = 1024, MOST_STACK_BYTES = 63 * KIB }; // A sample is at most 64 KiB.

static struct {
	struct meter_request request;
	int64_t stack_bytes;
	const char *store_path;
	bool is_quiet;
} chosen = { .store_path = DEFAULT_STORE };

static void check_options(struct argp_state *state)
{
	struct meter_request *request = &chosen.request;
	option_need_target(state, request->command, request->pid);
	if (request->sampling.period && request->sampling.frequency_hz)
		argp_error(state, "give either --frequency or --period, not both");
	if (!request->sampling.period && !request->sampling.frequency_hz)
		request->sampling.frequency_hz = DEFAULT_FREQUENCY_HZ;
}

static void parse_event(struct argp_state *state, char *event)
{
	if (chosen.request.events || !spelling_is_single(event))
		argp_error(state, "a recording is of one event; record again for each other");
	chosen.request.events = event;
}

static const struct option_row options[] = {
	{ "event", 'e', "EVENT",
	  "Sample this event (default: cycles, or the CPU clock if there is no PMU; when simulated, instructions)",
	  .parse = parse_event },
	{ "frequency", 'F', "HZ", "Take this many samples a second (default: 999)",
	  .count = &chosen.request.sampling.frequency_hz, .least = 1,
	  .most = HIGHEST_FREQUENCY_HZ },
	{ "period", 'c', "N", "Take a sample each N events",
	  .count = &chosen.request.sampling.period, .least = 1, .most = INT64_MAX },
	{ "count", 0, "N", "The same as --period, as perf spells it",
	  .count = &chosen.request.sampling.period, .least = 1, .most = INT64_MAX },
	{ "pid", 'p', "PID",
	  "Sample this running process, until it ends, PROGRAM does, or you press Ctrl-C",
	  .pid = &chosen.request.pid },
	STORE_OPTION(&chosen.store_path, "the recording"),
	{ "stack-size", 0, "SIZE",
	  "Copy this much of each stack, at most 63K (default: 32K; a bare number is KiB)",
	  .size_bytes = &chosen.stack_bytes, .unit = KIB, .most = MOST_STACK_BYTES },
	{ NULL, 'g', NULL, "Take stacks, as for perf; they always are" },
	QUIET_OPTION(&chosen.is_quiet),
	{ 0 },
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

static int run(void)
{
	chosen.request.sampling.stack_size = chosen.stack_bytes;
	chosen.request.simulation = simulation_if_enabled(&chosen_simulation);
	if (chosen.request.simulation && !chosen.request.events)
		chosen.request.events = "instructions";
	AUTO(recording_free) struct recording *recording = recording_new();
	int status;
	struct error *err = record_run(chosen.request, chosen.store_path, recording, &status);
	if (!err && !chosen.is_quiet)
		print_summary(recording, chosen.store_path);
	return command_finish_as_program(err, &(struct command_ending){ status, status });
}

const struct command record_command = {
	.name = "record",
	.summary = "Sample where a program spends its time or events",
	.usage = "-- PROGRAM [ARGUMENT...]\n-p PID [-- PROGRAM [ARGUMENT...]]",
	.description =
		"Sample a program, its threads and its children, with whole stacks. 'perfguard report' shows the result.",
	.options = { options, check_options, &simulate_options },
	.operands = { .all = &chosen.request.command },
	.exits_as_program = true,
	.run = run,
};
