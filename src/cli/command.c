#include "cli/command.h"

#include "base/relay.h"
#include "base/text.h"
#include "pmu/spelling.h"

#include <errno.h>

const char *argp_program_version = "perfguard " PERFGUARD_VERSION;

enum { OPTION_USAGE = 256, LAST_GROUP = -1 };

static const struct argp_option common_options[] = {
	{ "help", 'h', 0, 0, "Show this help", LAST_GROUP },
	{ "usage", OPTION_USAGE, 0, 0, "List the options briefly" },
	{ "version", 'V', 0, 0, "Show the version" },
	{ 0 },
};

static char *drop_note_on_short_options(int key, const char *text, void *input)
{
	return key == ARGP_KEY_HELP_DUP_ARGS_NOTE ? NULL : (char *)text;
}

static void print_subcommands(const struct command *command, const char *name, FILE *out)
{
	fprintf(out, "Commands, each of which '%s COMMAND --help' describes:\n", name);
	for (const struct command *const *each = command->subcommands; each && *each; each++)
		if ((*each)->summary)
			fprintf(out, "  %-8s %s\n", (*each)->name, (*each)->summary);
	fputc('\n', out);
}

static void print_help(const struct command *command, const struct argp_state *state, FILE *out)
{
	argp_help(command->argp, out, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC, state->name);
	fputc('\n', out);
	if (command->subcommands)
		print_subcommands(command, state->name, out);
	argp_state_help(state, out, ARGP_HELP_LONG | ARGP_HELP_POST_DOC);
	if (!command->exits)
		return;
	fputc('\n', out);
	argp_help(&(struct argp){ .doc = command->exits }, out, ARGP_HELP_PRE_DOC, state->name);
}

// With those one level down, so that "train" leads to "detect train".
static string_vec list_names(const struct command *command)
{
	string_vec names = { 0 };
	for (const struct command *const *each = command->subcommands; *each; each++) {
		if ((*each)->summary)
			vec_push(&names, xstrdup((*each)->name));
		for (const struct command *const *under = (*each)->subcommands; under && *under;
		     under++)
			vec_push(&names, xasprintf("%s %s", (*each)->name, (*under)->name));
	}
	return names;
}

static struct error *refuse_subcommand(const struct command *command, const char *name,
				       const char *word)
{
	AUTO_STRINGS string_vec names = list_names(command);
	struct error *err = error_new("there is no command '%s'", word);
	return error_hint(spelling_suggest(err, word, &names), "'%s --help' lists them.", name);
}

// It comes after the command's own parser, and so sees only the words that that one declines.
static error_t parse_common_option(int key, char *value, struct argp_state *state)
{
	const struct command *command = state->input;
	switch (key) {
	case 'h':
		print_help(command, state, stdout);
		break;
	case OPTION_USAGE:
		argp_state_help(state, stdout, ARGP_HELP_USAGE);
		break;
	case 'V':
		puts(argp_program_version);
		break;
	case ARGP_KEY_ARG:
		if (command->run)
			argp_error(state, "did not expect '%s'", value);
		exit(command_finish(refuse_subcommand(command, state->name, value)));
	case ARGP_KEY_END:
		if (command->run)
			return 0;
		print_help(command, state, stderr);
		exit(command->error_status);
	default:
		return ARGP_ERR_UNKNOWN;
	}
	exit(command_finish(NULL) ? command->error_status : EXIT_SUCCESS);
}

const struct argp command_common_argp = { common_options, parse_common_option };

static error_t share_inputs(int key, char *value, struct argp_state *state)
{
	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	void **inputs = state->input;
	state->child_inputs[0] = inputs[0];
	state->child_inputs[1] = inputs[1];
	return 0;
}

void command_parse(const struct command *command, int argc, char **argv, void *chosen)
{
	const struct argp_child children[] = { { command->argp }, { &command_common_argp }, { 0 } };
	const void *inputs[] = { chosen, command };
	const struct argp both = { .parser = share_inputs,
				   .children = children,
				   .help_filter = drop_note_on_short_options };
	// argp's own --help has no -h, and exits 0 even if what it wrote is lost.
	unsigned flags = ARGP_NO_HELP;
	if (command->parses_in_order || !command->run)
		flags |= ARGP_IN_ORDER;
	argp_err_exit_status = command->error_status;
	error_t code = argp_parse(&both, argc, argv, flags, NULL, inputs);
	if (code) {
		error_print(error_os(code, "cannot read the command line"));
		exit(command->error_status);
	}
}

static const struct command *find_subcommand(const struct command *command, const char *word)
{
	for (const struct command *const *each = command->subcommands; *each; each++)
		if (strcmp(word, (*each)->name) == 0)
			return *each;
	return NULL;
}

int command_dispatch(const struct command *command, int argc, char **argv)
{
	AUTO_FREE char *name = xstrdup(argv[0]);
	bool wants_help = false;
	for (; argc > 1 && command->subcommands; argc--, argv++) {
		const struct command *subcommand = find_subcommand(command, argv[1]);
		if (subcommand) {
			text_append(&name, " ", subcommand->name);
			command = subcommand;
		} else if (strcmp(argv[1], "help") == 0) {
			wants_help = true;
		} else {
			break;
		}
	}
	argv[0] = name;
	// Any further words go, since they could name a program to start.
	char *help_argv[] = { name, "--help", NULL };
	if (wants_help && (command->run || argc == 1)) {
		argc = LENGTH(help_argv) - 1;
		argv = help_argv;
	}
	if (command->run)
		return command->run(argc, argv);
	command_parse(command, argc, argv, NULL); // It exits, with the help or with a complaint.
	return command->error_status;
}

struct error *command_flush(void)
{
	if (fflush(stdout) != 0)
		return error_os(errno, "cannot write to standard output");
	// An earlier write failed, and errno has moved on since.
	return ferror(stdout) ? error_new("cannot write to standard output") : NULL;
}

int command_finish(struct error *err)
{
	if (!err)
		err = command_flush();
	int status = err ? EXIT_ERROR : EXIT_SUCCESS;
	error_print(err);
	return status;
}

int command_finish_as_program(struct error *err, const struct command_ending *ending)
{
	if (!err)
		return relay_exit_code(ending->wait_status);
	error_print(err);
	return ending->failure_status;
}
