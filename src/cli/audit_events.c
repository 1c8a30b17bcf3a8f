#include "cli/audit_events.h"

#include "base/notice.h"
#include "cli/audit_output.h"
#include "cli/command.h"
#include "counters/simulation.h"

enum { USUAL_RUNS = 5, MOST_RUNS = 100 };

struct options {
	char *events, **command;
	long runs;
	bool as_json;
	struct simulation simulation;
};

static const struct argp_option options[] = {
	{ "event", 'e', "EVENTS", 0,
	  "Compare these events, spelled as for stat, and not the usual ones" },
	{ "repeat", 'r', "N", 0, "Run each group of events N times (default: 5)" },
	{ "format", 'f', "FORMAT", 0, "text (the default), or json: a line for each event" },
	{ 0 },
};

void audit_add_events(char **list, const char *more)
{
	AUTO_FREE char *so_far = *list;
	*list = so_far ? xasprintf("%s,%s", so_far, more) : xstrdup(more);
}

bool audit_parse_format(struct argp_state *state, const char *format)
{
	if (strcmp(format, "json") != 0 && strcmp(format, "text") != 0)
		argp_error(state, "--format takes text or json");
	return strcmp(format, "json") == 0;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	char *end;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->simulation;
		return 0;
	case 'e':
		audit_add_events(&chosen->events, value);
		return 0;
	case 'f':
		chosen->as_json = audit_parse_format(state, value);
		return 0;
	case 'r':
		chosen->runs = strtol(value, &end, 10);
		if (*end || chosen->runs < 2 || chosen->runs > MOST_RUNS)
			argp_error(state, "--repeat takes a number from 2 to %d", MOST_RUNS);
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->command)
			argp_error(state, "name the program to run, after --");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-- PROGRAM [ARGUMENT...]",
	"Run a program over many events, in groups that fit the hardware. Show how well each repeats, "
	"how they correlate, and a small set that carries most of the information.\v"
	"The program runs many times, and must succeed each time. What it prints goes to standard error.",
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

int audit_events_run(int argc, char **argv)
{
	struct options chosen = { .runs = USUAL_RUNS };
	command_parse_in_order(&parser, argc, argv, &chosen);
	struct error *err = survey_program(&chosen);
	free(chosen.events);
	return command_finish(err);
}
