// The parts of an audit. Each adds to the findings.
#pragma once
#include "counters/audit/measure.h"

// Counts each kernel over and over, and compares the counts with the truth.
MUST_CHECK struct error *trial_answers(const struct audit_setup *setup, finding_vec *findings);
// Varies interrupts, page faults and system calls in turn, and fits what each adds.
MUST_CHECK struct error *trial_overcount(const struct audit_setup *setup, finding_vec *findings);
// Samples events, plainly and precisely. A mode that does not work here is left unmeasured.
MUST_CHECK struct error *trial_skid(const struct audit_setup *setup, finding_vec *findings);
// These two need the kernel's events, and each picks the one that suits it best.
MUST_CHECK struct error *trial_collection(const struct audit_setup *setup, finding_vec *findings);
MUST_CHECK struct error *trial_multiplexing(const struct audit_setup *setup, finding_vec *findings);
