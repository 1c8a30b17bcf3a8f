// What a diagnosis says beside its verdict: the evidence, what to try, and what to beware of.
#pragma once
#include "counters/explain/analysis.h"

void remarks_add_evidence(struct analysis *in);
// These two come after the verdict.
void remarks_add_advice(struct analysis *in);
void remarks_add_caveats(struct analysis *in);
