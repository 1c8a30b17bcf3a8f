#include "base/notice.h"
#include "cli/audit/print.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/detect/input.h"

enum { USUAL_RUNS = 5, MOST_RUNS = 100 };

enum { OPTION_HEALTHY = 256, OPTION_ABNORMAL, OPTION_LABELLED };

struct labelled_file {
	const char *path;
	enum label label;
};

struct audit_events_choices {
	struct shared_choices shared;
	unsigned runs;
	bool ranks_files;
	enum label label; // Of the files that come next.
	VEC(struct labelled_file) files;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENTS", 0,
	  "Compare these events, spelled as for perf or libpfm4, and not the usual ones" },
	{ "repeat", 'r', "N", 0, "Run each group of events N times (default: 5)" },
	FORMAT_OPTION("a line for each event"),
	QUIET_OPTION,
	{ 0, 0, 0, 0, "To rank the events in files of samples by Fisher score instead:" },
	{ "healthy", OPTION_HEALTHY, 0, 0, "The files that follow are of healthy runs" },
	{ "abnormal", OPTION_ABNORMAL, 0, 0, "The files that follow are of abnormal runs" },
	{ "labelled", OPTION_LABELLED, 0, 0, "The files that follow have a column 'label'" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct audit_events_choices *chosen = state->input;
	switch (key) {
	case 'r':
		chosen->runs = option_count(state, "--repeat", value, 2, MOST_RUNS);
		return 0;
	case OPTION_HEALTHY:
	case OPTION_ABNORMAL:
	case OPTION_LABELLED:
		chosen->ranks_files = true;
		chosen->label = key == OPTION_LABELLED	? LABEL_NONE
				: key == OPTION_HEALTHY ? LABEL_HEALTHY
							: LABEL_ABNORMAL;
		return 0;
	case ARGP_KEY_ARG:
		if (chosen->ranks_files)
			vec_push(&chosen->files, { value, chosen->label });
		else
			chosen->shared.operands = option_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->shared.operands && !chosen->files.count)
			argp_error(
				state,
				"name the program to run, after --, or files of samples, after --healthy and --abnormal");
		if (chosen->ranks_files &&
		    (chosen->shared.events || chosen->shared.simulation.is_enabled))
			argp_error(
				state,
				"files of samples bring their own events, so -e and --simulate do not apply");
		return 0;
	default:
		return option_parse_shared(key, value, state, &chosen->shared);
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]\n--healthy FILE... --abnormal FILE...",
	"Run a program over many events, in groups that fit the hardware. Show how well each repeats, "
	"how they correlate, and a small set that carries most of the information.\v"
	"The program runs many times, and must succeed each time. What it prints goes to standard error. "
	"A FILE holds samples, as for 'perfguard detect train'.",
	(const struct argp_child[]){ SIMULATION_CHILD, { 0 } },
};

static void announce_run(size_t number, size_t count)
{
	notice("run %zu of %zu", number, count);
}

static struct error *survey_program(const struct audit_events_choices *chosen)
{
	struct survey_request request = { chosen->shared.events, chosen->shared.operands,
					  chosen->runs,
					  simulation_if_enabled(&chosen->shared.simulation),
					  chosen->shared.is_quiet ? NULL : announce_run };
	struct survey survey = { 0 };
	struct error *err = survey_run(&request, &survey);
	if (!err)
		(chosen->shared.as_json ? audit_json : audit_text).print_survey(&survey);
	survey_clear(&survey);
	return err;
}

static struct error *rank_files(const struct audit_events_choices *chosen)
{
	AUTO_DATASET struct dataset data = { 0 };
	VEC_EACH(file, &chosen->files) {
		struct error *err = input_add(file->path, file->label, &data);
		if (err)
			return err;
	}
	AUTO_VEC separation_vec ranking = { 0 };
	struct error *err = ranking_make(&data, &ranking);
	if (err)
		return error_hint(err,
				  "Name some files after --healthy, and others after --abnormal.");
	(chosen->shared.as_json ? audit_json : audit_text).print_ranking(&ranking);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct audit_events_choices chosen = { .runs = USUAL_RUNS };
	command_parse(&audit_events_command, argc, argv, &chosen);
	struct error *err = chosen.ranks_files ? rank_files(&chosen) : survey_program(&chosen);
	free(chosen.shared.events);
	vec_free(&chosen.files);
	return command_finish(err);
}

const struct command audit_events_command = {
	.name = "events",
	.summary = "Find which events are worth counting",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
