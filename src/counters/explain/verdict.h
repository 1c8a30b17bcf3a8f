// The rules that choose a diagnosis's verdict.
#pragma once
#include "counters/explain/analysis.h"

void verdict_choose(struct analysis *in, const struct count_block *block);
