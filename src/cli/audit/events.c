#include "base/notice.h"
#include "cli/audit/print.h"
#include "cli/command.h"
#include "cli/option.h"
#include "counters/simulation.h"
#include "counters/spelling.h"
#include "detect/input.h"

#include <math.h>

enum { USUAL_RUNS = 5, MOST_RUNS = 100 };

enum { OPTION_HEALTHY = 256, OPTION_ABNORMAL, OPTION_FROM };

struct recording {
	const char *path;
	enum label label;
};

struct options {
	char *events, **command;
	long runs;
	bool as_json;
	struct simulation simulation;
	bool ranks_recordings;
	enum label label; // Of the files that come next.
	VEC(struct recording) recordings;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENTS", 0,
	  "Compare these events, spelled as for stat, and not the usual ones" },
	{ "repeat", 'r', "N", 0, "Run each group of events N times (default: 5)" },
	{ "format", 'f', "FORMAT", 0, "text (the default), or json: a line for each event" },
	{ 0, 0, 0, 0, "To rank the events of recordings by Fisher score instead:" },
	{ "healthy", OPTION_HEALTHY, 0, 0, "The files that follow are of healthy runs" },
	{ "abnormal", OPTION_ABNORMAL, 0, 0, "The files that follow are of abnormal runs" },
	{ "from", OPTION_FROM, 0, 0, "The files that follow have a column 'label'" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->simulation;
		return 0;
	case 'e':
		spelling_append(&chosen->events, value);
		return 0;
	case 'f':
		chosen->as_json = option_is_json(state, value);
		return 0;
	case 'r':
		chosen->runs = option_whole(state, "--repeat", value, 2, MOST_RUNS);
		return 0;
	case OPTION_HEALTHY:
	case OPTION_ABNORMAL:
	case OPTION_FROM:
		chosen->ranks_recordings = true;
		chosen->label = key == OPTION_FROM	? LABEL_NONE
				: key == OPTION_HEALTHY ? LABEL_HEALTHY
							: LABEL_ABNORMAL;
		return 0;
	case ARGP_KEY_ARG:
		if (chosen->ranks_recordings)
			vec_push(&chosen->recordings, { value, chosen->label });
		else
			chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->command && !chosen->recordings.count)
			argp_error(
				state,
				"name the program to run, after --, or recordings, after --healthy and --abnormal");
		if (chosen->ranks_recordings && (chosen->events || chosen->simulation.is_enabled))
			argp_error(
				state,
				"recordings bring their own events, so -e and --simulate do not apply");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]\n--healthy FILE... --abnormal FILE...",
	"Run a program over many events, in groups that fit the hardware. Show how well each repeats, "
	"how they correlate, and a small set that carries most of the information.\v"
	"The program runs many times, and must succeed each time. What it prints goes to standard error. "
	"A recording is a file that 'perfguard detect' reads.",
	(const struct argp_child[]){ { &simulation_argp, 0, "", 1 }, { 0 } },
};

static void announce_run(size_t number, size_t count)
{
	notice("run %zu of %zu", number, count);
}

static struct error *survey_program(const struct options *chosen)
{
	struct survey_request request = { chosen->events, chosen->command, chosen->runs,
					  simulation_if_enabled(&chosen->simulation),
					  announce_run };
	struct survey survey = { 0 };
	struct error *err = survey_run(&request, &survey);
	if (!err)
		(chosen->as_json ? audit_print_survey_json : audit_print_survey_text)(&survey);
	survey_clear(&survey);
	return err;
}

static struct distribution counts_under(const struct dataset *data, size_t event, enum label label)
{
	AUTO_VEC number_vec counts = { 0 };
	VEC_EACH(series, &data->series) {
		size_t rows =
			data->runs.items[series->run].label == label ? series->times_s.count : 0;
		for (size_t row = 0; row < rows; row++)
			if (!isnan(dataset_row(data, series, row)[event]))
				vec_push(&counts, dataset_row(data, series, row)[event]);
	}
	return distribution_of(counts.items, counts.count);
}

// The highest score first, and unknown ones last.
static int compare_separations(const void *a, const void *b)
{
	return COMPARE(fmax(((const struct separation *)b)->score, -1),
		       fmax(((const struct separation *)a)->score, -1));
}

static struct error *rank_recordings(const struct options *chosen)
{
	AUTO_DATASET struct dataset data = { 0 };
	VEC_EACH(recording, &chosen->recordings) {
		struct error *err = input_add(recording->path, recording->label, &data);
		if (err)
			return err;
	}
	bool has[LABEL_ABNORMAL + 1] = { 0 };
	VEC_EACH(run, &data.runs)
		has[run->label] = true;
	if (has[LABEL_NONE] || !has[LABEL_HEALTHY] || !has[LABEL_ABNORMAL])
		return error_hint(error_new(has[LABEL_NONE] ? "some runs have no label"
							    : "all runs have the same label"),
				  "Name some files after --healthy, and others after --abnormal.");
	AUTO_VEC separation_vec ranking = { 0 };
	for (size_t i = 0; i < dataset_width(&data); i++) {
		struct distribution classes[] = { counts_under(&data, i, LABEL_HEALTHY),
						  counts_under(&data, i, LABEL_ABNORMAL) };
		vec_push(&ranking,
			 { data.origin.events.items[i],
			   data.origin.is_source_known ? count_source_name(data.origin.source)
						       : NULL,
			   classes[0], classes[1], fisher_score(classes, LENGTH(classes)) });
	}
	vec_sort(&ranking, compare_separations);
	(chosen->as_json ? audit_print_ranking_json : audit_print_ranking_text)(&ranking);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .runs = USUAL_RUNS };
	command_parse_in_order(&parser, argc, argv, &chosen);
	struct error *err =
		chosen.ranks_recordings ? rank_recordings(&chosen) : survey_program(&chosen);
	free(chosen.events);
	vec_free(&chosen.recordings);
	return command_finish(err);
}

const struct command audit_events_command = {
	.name = "events",
	.summary = "Find which events are worth counting",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = EXITS_0_OR_2,
};
