#include "base/notice.h"
#include "cli/audit/print.h"
#include "cli/command.h"
#include "counters/detect/input.h"

enum { USUAL_RUNS = 5, MOST_RUNS = 100 };
enum { NO_FILES = -1 };

struct labelled_file {
	const char *path;
	enum label label;
};

static struct {
	char *events, **command;
	uint64_t runs;
	bool as_json, is_quiet;
	int label; // Of the files that come next, or NO_FILES.
	VEC(struct labelled_file) files;
} chosen = { .runs = USUAL_RUNS, .label = NO_FILES };

static void parse_operand(struct argp_state *state, char *word)
{
	if (chosen.label == NO_FILES)
		chosen.command = option_take_rest(state);
	else
		vec_push(&chosen.files, { word, chosen.label });
}

static void check_options(struct argp_state *state)
{
	if (!chosen.command && !chosen.files.count)
		argp_error(
			state,
			"name the program to run, after --, or files of samples, after --healthy and --abnormal");
	if (chosen.label != NO_FILES && (chosen.events || chosen_simulation.is_enabled))
		argp_error(
			state,
			"files of samples bring their own events, so -e and --simulate do not apply");
}

static const struct option_row options[] = {
	{ "event", 'e', "EVENTS",
	  "Compare these events, spelled as for perf or libpfm4, and not the usual ones",
	  .list = &chosen.events },
	{ "repeat", 'r', "N", "Run each group of events N times (default: 5)",
	  .count = &chosen.runs, .least = 2, .most = MOST_RUNS },
	FORMAT_OPTION(&chosen.as_json, "a line for each event"),
	QUIET_OPTION(&chosen.is_quiet),
	{ .help = "To rank the events in files of samples by Fisher score instead:" },
	{ "healthy", 0, NULL, "The files that follow are of healthy runs", .mode = &chosen.label,
	  .value = LABEL_HEALTHY },
	{ "abnormal", 0, NULL, "The files that follow are of abnormal runs", .mode = &chosen.label,
	  .value = LABEL_ABNORMAL },
	{ "labelled", 0, NULL, "The files that follow have a column 'label'", .mode = &chosen.label,
	  .value = LABEL_NONE },
	{ 0 },
};

static void announce_run(size_t number, size_t count)
{
	notice("run %zu of %zu", number, count);
}

static struct error *survey_program(void)
{
	struct survey_request request = { chosen.events, chosen.command, chosen.runs,
					  simulation_if_enabled(&chosen_simulation),
					  chosen.is_quiet ? NULL : announce_run };
	struct survey survey = { 0 };
	struct error *err = survey_run(&request, &survey);
	if (!err)
		(chosen.as_json ? audit_json : audit_text).print_survey(&survey);
	survey_clear(&survey);
	return err;
}

static struct error *rank_files(void)
{
	AUTO_DATASET struct dataset data = { 0 };
	VEC_EACH(file, &chosen.files) {
		struct error *err = input_add(file->path, file->label, &data);
		if (err)
			return err;
	}
	AUTO_VEC separation_vec ranking = { 0 };
	struct error *err = ranking_make(&data, &ranking);
	if (err)
		return error_hint(err,
				  "Name some files after --healthy, and others after --abnormal.");
	(chosen.as_json ? audit_json : audit_text).print_ranking(&ranking);
	return NULL;
}

static int run(void)
{
	return command_finish(chosen.label == NO_FILES ? survey_program() : rank_files());
}

const struct command audit_events_command = {
	.name = "events",
	.summary = "Find which events are worth counting",
	.usage = "-- PROGRAM [ARGUMENT...]\n--healthy FILE... --abnormal FILE...",
	.description =
		"Run a program over many events, in groups that fit the hardware. Show how well each repeats, "
		"how they correlate, and a small set that carries most of the information.\v"
		"The program runs many times, and must succeed each time. What it prints goes to standard error. "
		"A FILE holds samples, as for 'perfguard detect train'.",
	.options = { options, check_options, &simulate_options },
	.operands = { .parse = parse_operand },
	.parses_in_order = true,
	.run = run,
};
