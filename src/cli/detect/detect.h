// The parts of `detect`, and the options that several of them take.
#pragma once
#include "cli/command.h"
#include "detect/train.h"

extern const struct command detect_collect_command, detect_train_command, detect_score_command,
	detect_watch_command, detect_eval_command, detect_returns_command;

// A child parser, whose input is a struct training_settings.
extern const struct argp training_argp;

// Tells what was left out of a new model, and where its threshold is less sure than was asked.
void detect_warn_of_training(const struct model *model, const struct training_settings *settings,
			     const struct training_report *report);
// Fails unless the dataset has the model's events, period and source. Otherwise it now conforms.
MUST_CHECK struct error *detect_fit_to_model(struct dataset *data, const struct model *model,
					     const char *name);
