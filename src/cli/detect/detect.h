// The subcommands of `detect`, and what several of them take.
#pragma once
#include "cli/command.h"

// clang-format off
#define MODEL_OPTION(field) \
	{ "model", 'm', "MODEL", "The model that 'perfguard detect train' wrote", .text = (field) }
// clang-format on
#define SAMPLES_HELP                                                                     \
	"A FILE is from 'perfguard detect collect' or 'perf stat -I', or is CSV with a " \
	"column for each event. A FILE of - is standard input."

extern const struct command detect_collect_command, detect_train_command, detect_score_command,
	detect_watch_command, detect_eval_command, detect_returns_command;
