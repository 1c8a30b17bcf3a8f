#include "cli/detect/detect.h"

static const struct command *const commands[] = { &detect_collect_command,
						  &detect_train_command,
						  &detect_score_command,
						  &detect_watch_command,
						  &detect_eval_command,
						  &detect_returns_command,
						  NULL };

const struct command detect_command = {
	.name = "detect",
	.summary = "Tell when a program's counts become abnormal",
	.usage = "COMMAND [OPTION...] [ARGUMENT...]",
	.description = "Learn a healthy program's counts, and tell when its behaviour changes. "
		       "This is a signal, not a security boundary.",
	.subcommands = commands,
};
