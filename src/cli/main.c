#include "base/notice.h"
#include "cli/command.h"

#include <fcntl.h>
#include <string.h>

const char *argp_program_version = "perfguard " PERFGUARD_VERSION;

static const struct command *const commands[] = {
	&learn_command,	 &run_command,	  &attach_command, &report_command,
	&top_command,	 &show_command,	  &refine_command, &diff_command,
	&inject_command, &stat_command,	  &record_command, &explain_command,
	&audit_command,	 &detect_command, &doctor_command, &supervise_command,
};

static void print_usage(FILE *out)
{
	fputs("Usage: perfguard COMMAND [OPTION...] [ARGUMENT...]\n"
	      "Tells which request was abnormally slow, which function held it, and why.\n\n",
	      out);
	for (size_t i = 0; i < LENGTH(commands); i++)
		if (commands[i]->summary)
			fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n'perfguard COMMAND --help' describes each.\n", out);
}

// Otherwise a file that we open could become standard error, and have notices written into it.
// The program still finds them closed.
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	fill_closed_streams();
	const char *word = argc > 1 ? argv[1] : "";
	for (size_t i = 0; i < LENGTH(commands); i++) {
		if (strcmp(word, commands[i]->name) == 0) {
			AUTO_FREE char *name = argv[1] = xasprintf("perfguard %s", word);
			argp_err_exit_status = commands[i]->usage_status;
			return commands[i]->run(argc - 1, argv + 1);
		}
	}
	if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
		puts(argp_program_version);
		return command_finish(NULL);
	}
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
		print_usage(stdout);
		return command_finish(NULL);
	}
	if (*word)
		notice("there is no command '%s'", word);
	print_usage(stderr);
	return EXIT_ERROR;
}
