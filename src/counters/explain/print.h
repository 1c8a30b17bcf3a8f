// A block of counts with its diagnosis, as `stat` and `explain` show it.
#pragma once
#include "base/json.h"
#include "pmu/count.h"

#include <stdio.h>

void explain_print_text(const struct count_block *block, FILE *out);
json_t *explain_json(const struct count_block *block); // The result is the caller's.
