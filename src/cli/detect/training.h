// What `detect train` and `detect eval` share: the options of training, and its warnings.
#pragma once
#include "cli/option.h"
#include "counters/detect/train.h"

extern const struct option_table training_options;
extern struct training_settings chosen_training; // What they have said.

// Tells what was left out of a new model, and where its threshold is less sure than was asked.
void training_warn(const struct model *model, const struct training_report *report);
