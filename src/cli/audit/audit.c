#include "counters/audit/audit.h"

#include "base/file.h"
#include "base/notice.h"
#include "cli/audit/print.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/audit/recorded.h"
#include "counters/audit/worker.h"
#include "counters/explain/lines.h"

enum {
	OPTION_NO_SAVE = 256,
	OPTION_WORKER,
	OPTION_FROM,
	OPTION_TRUE,
	OPTION_WHERE,
	OPTION_BY,
	OPTION_PERIOD,
	OPTION_DISTURBANCE, // Plus an enum disturbance.
};

struct audit_choices {
	struct shared_choices shared;
	bool saves_nothing;
	int worker_fd; // -1 unless this process is another audit's worker.
	const char *table_path;
	bool describes_table;
	int events_word; // Where it stands among the arguments, or 0.
	struct recorded_request recorded;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENTS", 0,
	  "Audit these events, spelled as for perf or libpfm4, and not the usual ones" },
	FORMAT_OPTION("a line for each event"),
	QUIET_OPTION,
	{ "no-save", OPTION_NO_SAVE, 0, 0, "Leave the saved audit as it is" },
	{ WORKER_OPTION, OPTION_WORKER, "FD", OPTION_HIDDEN },
	{ 0, 0, 0, 0, "For runs that were recorded elsewhere:" },
	{ "from", OPTION_FROM, "FILE", 0,
	  "Read them from CSV, with columns 'event' and 'count', or a column for each event" },
	{ "true", OPTION_TRUE, "EVENT=N", 0,
	  "An event's true count. Any other cell that marks its rows will do for its name" },
	{ "where", OPTION_WHERE, "COLUMN=TEXT", 0, "Use only these rows" },
	{ "by", OPTION_BY, "COLUMN", 0,
	  "Judge each value of this column apart (default: machine)" },
	{ "page-faults", OPTION_DISTURBANCE + BY_PAGE_FAULT, "COLUMN", 0,
	  "Each run's page faults" },
	{ "interrupts", OPTION_DISTURBANCE + BY_INTERRUPT, "COLUMN", 0, "Each run's interrupts" },
	{ "system-calls", OPTION_DISTURBANCE + BY_SYSTEM_CALL, "COLUMN", 0,
	  "Each run's system calls" },
	{ "period", OPTION_PERIOD, "N", 0,
	  "Each row is a sample, taken each N of the event in column -e (default: the first)" },
	{ 0 },
};

// Cuts the value at an equals sign, and returns what follows that.
static char *cut_pair(struct argp_state *state, char *equals, const char *usage)
{
	if (!equals) {
		argp_error(state, "%s", usage);
		return "";
	}
	*equals = '\0';
	return equals + 1;
}

static error_t parse_table_option(int key, char *value, struct argp_state *state)
{
	struct audit_choices *chosen = state->input;
	struct recorded_request *recorded = &chosen->recorded;
	if (key == OPTION_TRUE) {
		const char *count =
			cut_pair(state, strrchr(value, '='),
				 "--true takes an event and its count, as in instructions=1000000");
		vec_push(&recorded->truths,
			 { value, (double)option_count(state, "--true", count, 0, INT64_MAX) });
	} else if (key == OPTION_WHERE) {
		const char *text =
			cut_pair(state, strchr(value, '='),
				 "--where takes a column and its text, as in machine=haswell");
		vec_push(&recorded->filters, { value, text });
	} else if (key == OPTION_BY) {
		recorded->machine_heading = value;
	} else if (key == OPTION_PERIOD) {
		recorded->period = (double)option_count(state, "--period", value, 1, INT64_MAX);
	} else if (key >= OPTION_DISTURBANCE && key < OPTION_DISTURBANCE + DISTURBANCES) {
		recorded->disturbance_headings[key - OPTION_DISTURBANCE] = value;
	} else {
		return option_parse_shared(key, value, state, &chosen->shared);
	}
	chosen->describes_table = true;
	return 0;
}

static void check_options(const struct audit_choices *chosen, struct argp_state *state)
{
	const struct recorded_request *recorded = &chosen->recorded;
	if (!chosen->table_path && chosen->describes_table)
		argp_error(state, "those options describe a file; name it with --from");
	if (!chosen->table_path)
		return;
	if (chosen->shared.simulation.is_enabled)
		argp_error(state, "--from reads a file, so it cannot go with --simulate");
	if (!recorded->truths.count == !recorded->period)
		argp_error(
			state,
			"--from needs either the true counts, as in --true instructions=1000000, or for samples their --period");
	if (chosen->shared.events && !recorded->period)
		argp_error(state,
			   "in a file of runs, --true chooses the events, and -e is not needed");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct audit_choices *chosen = state->input;
	switch (key) {
	case OPTION_NO_SAVE:
		chosen->saves_nothing = true;
		return 0;
	case OPTION_WORKER:
		chosen->worker_fd =
			(int)option_count(state, "--" WORKER_OPTION, value, 0, INT32_MAX);
		return 0;
	case OPTION_FROM:
		chosen->table_path = value;
		return 0;
	case ARGP_KEY_ARG:
		if (strcmp(value, "events") != 0)
			argp_error(
				state,
				"did not expect '%s'; a file goes after --from, and a program after 'audit events --'",
				value);
		chosen->events_word = (int)(option_take_rest(state) - state->argv);
		return 0;
	case ARGP_KEY_END:
		check_options(chosen, state);
		return 0;
	default:
		return parse_table_option(key, value, state);
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"\n--from FILE --true EVENT=N...\n--from FILE --period N",
	"Measure how far this machine's counts can be believed: their error against known answers, "
	"their overcount and skid, and the cost of collecting them wrongly.\v"
	"The verdicts are saved for this CPU model, microcode and kernel; from then on the other commands mark their counts with them.",
	(const struct argp_child[]){ SIMULATION_CHILD, { 0 } },
};

static struct error *print_findings(const struct audit_choices *chosen, const finding_vec *findings)
{
	(chosen->shared.as_json ? audit_json : audit_text).print_findings(findings);
	return command_flush();
}

static struct error *audit_table(struct audit_choices *chosen)
{
	AUTO(fclose) FILE *file = NULL;
	const char *name = lines_name_of(chosen->table_path);
	AUTO(csv_free) struct csv *csv = NULL;
	AUTO_FINDINGS finding_vec findings = { 0 };
	chosen->recorded.sampled_heading = chosen->shared.events;
	struct error *err =
		lines_open_file(chosen->table_path, &file) ?: csv_open(file, name, &csv);
	if (!err)
		err = recorded_audit(csv, &chosen->recorded, &findings);
	if (err)
		return strstr(err->message, name) ? err : error_wrap(err, "cannot audit %s", name);
	return print_findings(chosen, &findings);
}

static void announce_stage(const char *stage, int number, int count)
{
	notice("[%d/%d] %s", number, count, stage);
}

static void say_what_is_missing(const finding_vec *findings)
{
	bool wants_hardware = false, has_hardware = false, has_any = false, lacks_cpus = false;
	VEC_EACH(finding, findings) {
		wants_hardware |= finding->source == SOURCE_HARDWARE;
		has_hardware |= finding->source == SOURCE_HARDWARE && finding_is_live(finding);
		has_any |= finding_verdict(finding) != TRUST_UNSUPPORTED;
		VEC_EACH(way, &finding->collections)
			lacks_cpus |= way->filtering != FILTER_AT_SWITCH && isnan(way->error);
	}
	if (!has_any)
		notice_with_detail(
			"none of these events can be counted here",
			"'perfguard doctor' says why, and --simulate needs no counters.");
	else if (wants_hardware && !has_hardware)
		notice_with_detail(
			"none of the hardware events counts here, so their errors, precise sampling and multiplexing went unmeasured",
			"'perfguard doctor' says why, and --simulate audits the simulated PMU.");
	if (lacks_cpus)
		notice_with_detail(
			"whole-CPU events are not allowed, so only per-task collection was measured",
			"They need CAP_PERFMON, or kernel.perf_event_paranoid at 0 or lower.");
}

static struct error *audit_machine(const struct audit_choices *chosen)
{
	struct audit_request request = { chosen->shared.events,
					 simulation_if_enabled(&chosen->shared.simulation),
					 chosen->shared.is_quiet ? NULL : announce_stage };
	AUTO_FINDINGS finding_vec findings = { 0 };
	struct error *err = audit_run(&request, &findings);
	if (err)
		return err;
	// Saved first, in case our reader stops reading.
	AUTO_FREE char *path = NULL;
	struct error *save_err =
		chosen->saves_nothing ? NULL : audit_save(&findings, request.simulation, &path);
	err = print_findings(chosen, &findings);
	say_what_is_missing(&findings);
	if (path && !chosen->shared.is_quiet)
		notice("saved the audit in %s", path);
	error_print(save_err); // The results stand, so a home that cannot be written is no failure.
	return err;
}

// The options before the word "events" are its own too.
static int run_events(int argc, char **argv, int word)
{
	memmove(argv + 1, argv, word * sizeof(*argv));
	argv[1] = "perfguard audit events";
	return audit_events_command.run(argc - 1, argv + 1);
}

static int run(int argc, char **argv)
{
	struct audit_choices chosen = { .worker_fd = -1 };
	command_parse(&audit_command, argc, argv, &chosen);
	int status;
	if (chosen.events_word)
		status = run_events(argc, argv, chosen.events_word);
	else if (chosen.worker_fd >= 0)
		status = command_finish(worker_serve(chosen.worker_fd));
	else
		status = command_finish(chosen.table_path ? audit_table(&chosen)
							  : audit_machine(&chosen));
	free(chosen.shared.events);
	vec_free(&chosen.recorded.truths);
	vec_free(&chosen.recorded.filters);
	return status;
}

const struct command audit_command = {
	.name = "audit",
	.summary = "Measure whether this machine's counts can be believed",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits = "Exits 0 whatever the verdicts, and 2 on an error.",
	.run = run,
	.subcommands = (const struct command *const[]){ &audit_events_command, NULL },
};
