// The hot functions of recordings, for people and as JSON. docs/record.md lists the keys.
#pragma once
#include "report/format.h"

void hot_print_text(struct report *report, const recording_vec *recordings);
void hot_print_json(struct report *report, const recording_vec *recordings);

// What a recording is of, and its remarks.
void hot_print_heading(FILE *out, const struct recording *recording);
// The numbers of its functions, the hottest first.
u32_vec hot_rank(const struct recording *recording);
double hot_percent(struct hits part, struct hits whole); // By weight.
