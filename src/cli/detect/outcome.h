// What `detect eval` found, for people and as JSON.
#pragma once
#include "counters/detect/evaluate.h"
#include "counters/detect/train.h"

enum outcome_split { SPLIT_BY_RUN, SPLIT_BY_PROGRAM, SPLIT_AS_GIVEN };

struct eval_outcome {
	const struct model *model;
	enum outcome_split split;
	struct training_report training;
	struct evaluation result;
};

void outcome_print_text(const struct eval_outcome *outcome);
void outcome_print_json(const struct eval_outcome *outcome); // One line.
