// The parts of an audit, in the order in which they are run. Each adds to the findings.
#pragma once
#include "counters/audit/tally.h"

// Counts each kernel over and over, and sets the counts against the truth.
MUST_CHECK struct error *trial_answers(const struct bench *bench, finding_vec *findings);
// The job behind an answer.
struct job trial_job_of(const struct bench *bench, const struct answer *answer);
// Varies interrupts, page faults and system calls in turn, and fits what each adds.
MUST_CHECK struct error *trial_overcount(const struct bench *bench, finding_vec *findings);
// Samples events, plainly and precisely. A mode that does not work here is left unmeasured.
MUST_CHECK struct error *trial_skid(const struct bench *bench, finding_vec *findings);
// These two need the kernel's events, and each picks the one that suits it best.
MUST_CHECK struct error *trial_collection(const struct bench *bench, finding_vec *findings);
MUST_CHECK struct error *trial_multiplexing(const struct bench *bench, finding_vec *findings);
