#include "cli/command.h"

#include <errno.h>
#include <math.h>
#include <string.h>

void command_parse_in_order(const struct argp *parser, int argc, char **argv, void *options)
{
	argp_parse(parser, argc, argv, ARGP_IN_ORDER, NULL, options);
}

char **command_take_rest(struct argp_state *state)
{
	char **rest = &state->argv[state->next - 1];
	state->next = state->argc;
	return rest;
}

int64_t command_parse_time(struct argp_state *state, const char *option, const char *text,
			   int64_t unit_ns)
{
	char *suffix;
	double number = strtod(text, &suffix);
	suffix += strspn(suffix, " ");
	if (*suffix)
		unit_ns = strcmp(suffix, "us") == 0   ? NS_PER_US
			  : strcmp(suffix, "ms") == 0 ? NS_PER_MS
			  : strcmp(suffix, "s") == 0  ? NS_PER_S
						      : 0;
	double ns = number * (double)unit_ns;
	if (!(ns >= NS_PER_US && ns <= 86400.0 * NS_PER_S))
		argp_error(state, "%s takes a time from 1us to a day, such as 25ms or 1.5s",
			   option);
	return llround(ns);
}

int command_finish(struct error *err)
{
	if (!err && (fflush(stdout) != 0 || ferror(stdout)))
		err = error_os(errno, "cannot write to standard output");
	int status = err ? EXIT_ERROR : EXIT_SUCCESS;
	error_print(err);
	return status;
}
