// The table of commands, in the order of the help.
#include "cli/command.h"

static const struct command *const commands[] = {
	&learn_command,
	&run_command,
	&attach_command,
	&report_command,
	&top_command,
	&show_command,
	&refine_command,
	&diff_command,
	&inject_command,
	&stat_command,
	&record_command,
	&explain_command,
	&audit_command,
	&detect_command,
	&doctor_command,
	&supervise_command,
	NULL,
};

const struct command perfguard_command = {
	.name = "perfguard",
	.summary = "Tell which request was slow, which function held it, and why",
	.usage = "COMMAND [OPTION...] [ARGUMENT...]",
	.description =
		"Tell which request was abnormally slow, which function held it, and why.\v"
		"To begin, start a server with 'perfguard run -- PROGRAM', and send it its usual load. "
		"'perfguard report' then explains what was slow.",
	.subcommands = commands,
};
