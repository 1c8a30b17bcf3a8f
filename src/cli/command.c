#include "cli/command.h"

#include "base/exec.h"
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

const char *command_describe_exits(const struct command *command)
{
	if (command->exits_as_program)
		return "Exits as the program does; with 125 on an error of its own; "
		       "and with 126 or 127 if the program cannot start.";
	return command->run ? command->exits ?: "Exits 0, or 2 on an error." : NULL;
}

static void print_help(const struct command *command, const struct argp_state *state, FILE *out)
{
	const struct argp *own = state->root_argp->children[0].argp;
	argp_help(own, out, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC, state->name);
	fputc('\n', out);
	if (command->subcommands)
		print_subcommands(command, state->name, out);
	argp_state_help(state, out, ARGP_HELP_LONG | ARGP_HELP_POST_DOC);
	const char *exits = command_describe_exits(command);
	if (!exits)
		return;
	fputc('\n', out);
	argp_help(&(struct argp){ .doc = exits }, out, ARGP_HELP_PRE_DOC, state->name);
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

static void parse_operand(const struct command *command, char *word, struct argp_state *state)
{
	const struct operands *operands = &command->operands;
	if (!command->run)
		exit(command_finish(refuse_subcommand(command, state->name, word)));
	if (state->arg_num && operands->if_several)
		argp_error(state, "%s", operands->if_several);
	if (operands->all)
		*operands->all = option_take_rest(state);
	else if (operands->only)
		*operands->only = word;
	else if (operands->parse)
		operands->parse(state, word);
	else
		argp_error(state, "did not expect '%s'", word);
}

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
		parse_operand(command, value, state);
		return 0;
	case ARGP_KEY_NO_ARGS:
		if (command->operands.if_none)
			argp_error(state, "%s", command->operands.if_none);
		return 0;
	case ARGP_KEY_END:
		if (command->run)
			return 0;
		print_help(command, state, stderr);
		exit(argp_err_exit_status);
	default:
		return ARGP_ERR_UNKNOWN;
	}
	exit(command_finish(NULL) ? argp_err_exit_status : EXIT_SUCCESS);
}

const struct argp command_common_argp = { common_options, parse_common_option };

// Each table is a child parser, and its input. The common options come last.
static error_t share_inputs(int key, char *value, struct argp_state *state)
{
	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	struct command *command = state->input;
	void **input = state->child_inputs;
	for (const struct option_table *table = &command->options; table; table = table->next)
		*input++ = (void *)table;
	*input = command;
	return 0;
}

static void parse(const struct command *command, int argc, char **argv)
{
	AUTO_VEC VEC(struct argp) parsers = { 0 };
	vec_push(&parsers, { option_rows_for_argp(&command->options), option_parse, command->usage,
			     command->description });
	for (const struct option_table *table = command->options.next; table; table = table->next)
		vec_push(&parsers, { option_rows_for_argp(table), option_parse });
	AUTO_VEC VEC(struct argp_child) children = { 0 };
	for (const struct option_table *table = &command->options; table; table = table->next)
		vec_push(&children, { &parsers.items[children.count], .header = table->heading,
				      .group = table->heading != NULL });
	vec_push(&children, { &command_common_argp });
	vec_extend(&children, 1);
	const struct argp all = { .parser = share_inputs,
				  .children = children.items,
				  .help_filter = drop_note_on_short_options };
	// argp's own --help has no -h, and exits 0 even if what it wrote is lost.
	unsigned flags = ARGP_NO_HELP;
	if (command->parses_in_order || command->exits_as_program || !command->run)
		flags |= ARGP_IN_ORDER;
	argp_err_exit_status = command->exits_as_program ? EXIT_OWN_FAILURE : EXIT_ERROR;
	error_t code = argp_parse(&all, argc, argv, flags, NULL, (void *)command);
	VEC_EACH(parser, &parsers)
		free((void *)parser->options);
	if (code) {
		error_print(error_os(code, "cannot read the command line"));
		exit(argp_err_exit_status);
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
	parse(command, argc, argv); // With nothing to run, it exits, with the help or a complaint.
	return command->run();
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
