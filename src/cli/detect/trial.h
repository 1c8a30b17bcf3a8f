// What `detect eval` found, for people and as JSON.
#pragma once
#include "detect/evaluate.h"
#include "detect/train.h"

enum trial_split { SPLIT_BY_DEFAULT, SPLIT_BY_RUN, SPLIT_BY_PROGRAM, SPLIT_AS_GIVEN };

struct trial {
	const struct model *model;
	enum trial_split split;
	struct training_report training;
	struct evaluation result;
};

void trial_print_text(const struct trial *trial);
void trial_print_json(const struct trial *trial); // One line.
