#include "counters/audit/audit.h"

#include "base/file.h"
#include "base/notice.h"
#include "cli/audit/print.h"
#include "cli/command.h"
#include "counters/audit/recorded.h"
#include "counters/audit/worker.h"
#include "counters/explain/lines.h"

static struct {
	char *events;
	bool as_json, is_quiet, saves_nothing;
	int worker_fd; // -1 unless this process is another audit's worker.
	const char *table_path;
	int events_argc;
	char **events_argv; // The command line of `audit events`, if that is what is meant.
	struct recorded_request recorded;
} chosen = { .worker_fd = -1 };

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

static void parse_truth(struct argp_state *state, char *pair)
{
	const char *count =
		cut_pair(state, strrchr(pair, '='),
			 "--true takes an event and its count, as in instructions=1000000");
	vec_push(&chosen.recorded.truths,
		 { pair, (double)option_count(state, "--true", count, 0, INT64_MAX) });
}

static void parse_filter(struct argp_state *state, char *pair)
{
	const char *text = cut_pair(state, strchr(pair, '='),
				    "--where takes a column and its text, as in machine=haswell");
	vec_push(&chosen.recorded.filters, { pair, text });
}

static void parse_period(struct argp_state *state, char *text)
{
	chosen.recorded.period = (double)option_count(state, "--period", text, 1, INT64_MAX);
}

static void parse_worker(struct argp_state *state, char *text)
{
	chosen.worker_fd = (int)option_count(state, "--" WORKER_OPTION, text, 0, INT32_MAX);
}

// The options before the word "events" are its own too.
static void parse_subcommand(struct argp_state *state, char *word)
{
	if (strcmp(word, "events") != 0)
		argp_error(
			state,
			"did not expect '%s'; a file goes after --from, and a program after 'audit events --'",
			word);
	char **argv = state->argv;
	memmove(argv + 1, argv, (option_take_rest(state) - argv) * sizeof(*argv));
	argv[1] = "perfguard audit events";
	chosen.events_argc = state->argc - 1;
	chosen.events_argv = argv + 1;
}

static void check_options(struct argp_state *state)
{
	const struct recorded_request *recorded = &chosen.recorded;
	bool describes_table = recorded->truths.count || recorded->filters.count ||
			       recorded->machine_heading || recorded->period;
	for (enum disturbance cause = 0; cause < DISTURBANCES; cause++)
		describes_table |= recorded->disturbance_headings[cause] != NULL;
	if (!chosen.table_path && describes_table)
		argp_error(state, "those options describe a file; name it with --from");
	if (!chosen.table_path)
		return;
	if (chosen_simulation.is_enabled)
		argp_error(state, "--from reads a file, so it cannot go with --simulate");
	if (!recorded->truths.count == !recorded->period)
		argp_error(
			state,
			"--from needs either the true counts, as in --true instructions=1000000, or for samples their --period");
	if (chosen.events && !recorded->period)
		argp_error(state,
			   "in a file of runs, --true chooses the events, and -e is not needed");
}

static const struct option_row options[] = {
	{ "event", 'e', "EVENTS",
	  "Audit these events, spelled as for perf or libpfm4, and not the usual ones",
	  .list = &chosen.events },
	FORMAT_OPTION(&chosen.as_json, "a line for each event"),
	QUIET_OPTION(&chosen.is_quiet),
	{ "no-save", 0, NULL, "Leave the saved audit as it is", .flag = &chosen.saves_nothing },
	{ WORKER_OPTION, 0, "FD", .parse = parse_worker },
	{ .help = "For runs that were recorded elsewhere:" },
	{ "from", 0, "FILE",
	  "Read them from CSV, with columns 'event' and 'count', or a column for each event",
	  .text = &chosen.table_path },
	{ "true", 0, "EVENT=N",
	  "An event's true count. Any other cell that marks its rows will do for its name",
	  .parse = parse_truth },
	{ "where", 0, "COLUMN=TEXT", "Use only these rows", .parse = parse_filter },
	{ "by", 0, "COLUMN", "Judge each value of this column apart (default: machine)",
	  .text = &chosen.recorded.machine_heading },
	{ "page-faults", 0, "COLUMN", "Each run's page faults",
	  .text = &chosen.recorded.disturbance_headings[BY_PAGE_FAULT] },
	{ "interrupts", 0, "COLUMN", "Each run's interrupts",
	  .text = &chosen.recorded.disturbance_headings[BY_INTERRUPT] },
	{ "system-calls", 0, "COLUMN", "Each run's system calls",
	  .text = &chosen.recorded.disturbance_headings[BY_SYSTEM_CALL] },
	{ "period", 0, "N",
	  "Each row is a sample, taken each N of the event in column -e (default: the first)",
	  .parse = parse_period },
	{ 0 },
};

static struct error *print_findings(const finding_vec *findings)
{
	(chosen.as_json ? audit_json : audit_text).print_findings(findings);
	return command_flush();
}

static struct error *audit_table(void)
{
	AUTO(fclose) FILE *file = NULL;
	const char *name = lines_name_of(chosen.table_path);
	AUTO(csv_free) struct csv *csv = NULL;
	AUTO_FINDINGS finding_vec findings = { 0 };
	chosen.recorded.sampled_heading = chosen.events;
	struct error *err = lines_open_file(chosen.table_path, &file) ?: csv_open(file, name, &csv);
	if (!err)
		err = recorded_audit(csv, &chosen.recorded, &findings);
	if (err)
		return strstr(err->message, name) ? err : error_wrap(err, "cannot audit %s", name);
	return print_findings(&findings);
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

static struct error *audit_machine(void)
{
	struct audit_request request = { chosen.events, simulation_if_enabled(&chosen_simulation),
					 chosen.is_quiet ? NULL : announce_stage };
	AUTO_FINDINGS finding_vec findings = { 0 };
	struct error *err = audit_run(&request, &findings);
	if (err)
		return err;
	// Saved first, in case our reader stops reading.
	AUTO_FREE char *path = NULL;
	struct error *save_err =
		chosen.saves_nothing ? NULL : audit_save(&findings, request.simulation, &path);
	err = print_findings(&findings);
	say_what_is_missing(&findings);
	if (path && !chosen.is_quiet)
		notice("saved the audit in %s", path);
	error_print(save_err); // The results stand, so a home that cannot be written is no failure.
	return err;
}

static int run(void)
{
	if (chosen.events_argv)
		return command_dispatch(&audit_events_command, chosen.events_argc,
					chosen.events_argv);
	if (chosen.worker_fd >= 0)
		return command_finish(worker_serve(chosen.worker_fd));
	return command_finish(chosen.table_path ? audit_table() : audit_machine());
}

const struct command audit_command = {
	.name = "audit",
	.summary = "Measure whether this machine's counts can be believed",
	.usage = "\n--from FILE --true EVENT=N...\n--from FILE --period N",
	.description =
		"Measure how far this machine's counts can be believed: their error against known answers, "
		"their overcount and skid, and the cost of collecting them wrongly.\v"
		"The verdicts are saved for this CPU model, microcode and kernel; from then on the other commands mark their counts with them.",
	.options = { options, check_options, &simulate_options },
	.operands = { .parse = parse_subcommand },
	.parses_in_order = true,
	.exits = "Exits 0 whatever the verdicts, and 2 on an error.",
	.run = run,
	.subcommands = (const struct command *const[]){ &audit_events_command, NULL },
};
