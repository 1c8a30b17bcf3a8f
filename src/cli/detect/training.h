// What `detect train` and `detect eval` share: the options of training, and its warnings.
#pragma once
#include "counters/detect/train.h"

#include <argp.h>

// A child parser, whose input is a struct training_settings.
extern const struct argp training_argp;

// Tells what was left out of a new model, and where its threshold is less sure than was asked.
void training_warn(const struct model *model, const struct training_settings *settings,
		   const struct training_report *report);
