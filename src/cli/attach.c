#include "guard/enter/attach/supervisor.h"

#include "cli/command.h"
#include "cli/guarding.h"

static void parse_pid(struct argp_state *state, char *word)
{
	guarding.supervisor.attached = option_pid(state, "attach", word);
}

static const struct option_row options[] = {
	{ "trust-seccomp", 0, NULL,
	  "Attach even if the process has a seccomp filter that perfguard may not read",
	  .flag = &guarding.supervisor.trusts_seccomp },
	{ 0 },
};

static int run(void)
{
	struct error *err = guarding_choose_process(guarding.supervisor.attached);
	if (err)
		return command_finish(err);
	return attach_and_guard(&guarding.supervisor) ? EXIT_SUCCESS : EXIT_ERROR;
}

const struct command attach_command = {
	.name = "attach",
	.summary = "Guard a process that is already running",
	.usage = "[-p PROFILE] PID",
	.description =
		"Guard a process that is already running, and its workers. With no profile, it first learns one from the program's own traffic.\v"
		"On Ctrl-C or SIGTERM it restores the program's code, and lets it go.",
	.options = { options, .next = &guarding_options },
	.operands = { .parse = parse_pid,
		      .if_none = "name the process to guard, by its ID",
		      .if_several = "name one process; its workers are found from there" },
	.exits = "Exits 0 when the program ends or is let go, and 2 on an error.",
	.run = run,
};
