// The parts of an audit. Each adds to the findings.
#pragma once
#include "counters/audit/measure.h"

struct trial {
	const char *name;
	struct error *(*run)(const struct audit_setup *setup, finding_vec *findings);
};

// Counts each kernel over and over, and compares the counts with the truth.
extern const struct trial trial_answers;
// Varies interrupts, page faults and system calls in turn, and fits what each adds.
extern const struct trial trial_overcount;
// Samples events, plainly and precisely. A mode that does not work here is left unmeasured.
extern const struct trial trial_skid;
// These two need the kernel's events, and each picks the one that suits it best.
extern const struct trial trial_collection, trial_multiplexing;
