#include "cli/command.h"

#include "base/notice.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static void print_commands(const struct command *group, char *name, FILE *out)
{
	argp_help(group->argp, out, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC, name);
	fputc('\n', out);
	for (const struct command *const *each = group->subcommands; *each; each++)
		if ((*each)->summary)
			fprintf(out, "  %-8s %s\n", (*each)->name, (*each)->summary);
	fprintf(out, "\n'%s COMMAND --help' describes each.\n", name);
}

int command_dispatch(const struct command *command, int argc, char **argv)
{
	const char *word = argc > 1 ? argv[1] : "";
	for (const struct command *const *each = command->subcommands; each && *each; each++) {
		if (strcmp(word, (*each)->name) == 0) {
			AUTO_FREE char *name = argv[1] = xasprintf("%s %s", argv[0], word);
			return command_dispatch(*each, argc - 1, argv + 1);
		}
	}
	argp_err_exit_status = command->usage_status;
	if (command->run)
		return command->run(argc, argv);
	if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
		puts(argp_program_version);
		return command_finish(NULL);
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0 ||
	    strcmp(word, "-?") == 0 || strcmp(word, "--usage") == 0) {
		print_commands(command, argv[0], stdout);
		return command_finish(NULL);
	}
	if (*word)
		notice("there is no command '%s'", word);
	print_commands(command, argv[0], stderr);
	return EXIT_ERROR;
}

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
