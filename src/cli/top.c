#include "cli/command.h"
#include "model/store/writer.h"
#include "report/top/screen.h"

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	if (key != ARGP_KEY_ARG)
		return ARGP_ERR_UNKNOWN;
	if (state->arg_num)
		argp_error(state, "name one store; 'perfguard report' takes several");
	char **store_path = state->input;
	*store_path = value;
	return 0;
}

static const struct argp parser = {
	NULL, parse_option, "[STORE]",
	"Show each type's rate, latency and threshold, the units that are overrunning now, and recent incidents.\v"
	"The default STORE is " DEFAULT_STORE
	". Up and Down choose an incident, and Enter opens it; t shows all types; w takes percentiles of the whole run; q goes back, or quits."
};

static int run(int argc, char **argv)
{
	char *store_path = DEFAULT_STORE;
	command_parse(&top_command, argc, argv, &store_path);
	if (isatty(STDOUT_FILENO) && isatty(STDIN_FILENO))
		return command_finish(screen_show(store_path));
	struct error *err = error_new("top needs a terminal, and standard %s is not one",
				      isatty(STDOUT_FILENO) ? "input" : "output");
	return command_finish(
		error_hint(err, "For a file or a pipe, use 'perfguard report'. Over ssh, add -t."));
}

const struct command top_command = {
	.name = "top",
	.summary = "Watch a guarded program live",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
