// The table of commands, in the order of the help.
#include "cli/command.h"

const char *argp_program_version = "perfguard " PERFGUARD_VERSION;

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

static const struct argp parser = {
	.args_doc = "COMMAND [OPTION...] [ARGUMENT...]",
	.doc = "Tell which request was abnormally slow, which function held it, and why.",
};

const struct command perfguard_command = {
	.name = "perfguard",
	.summary = "Tell which request was slow, which function held it, and why",
	.usage_status = EXIT_ERROR,
	.argp = &parser,
	.subcommands = commands,
};
