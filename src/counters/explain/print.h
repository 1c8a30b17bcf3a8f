// A block of counts with its diagnosis, as `stat` and `explain` show it.
#pragma once
#include "base/json.h"
#include "pmu/count.h"

#include <stdio.h>

void explain_print_text(const struct count_block *block, FILE *out);
void explain_print_json(const struct count_block *block, FILE *out); // One line.
// What that line holds, for a caller that has keys to add. The result is the caller's.
json_t *explain_json(const struct count_block *block);
