// Turns the kernel's perf records, from a ring or a file, into calls of a sample_sink.
// The bytes are untrusted, and must be aligned to 8.
#pragma once
#include "pmu/sample.h"

#include <linux/perf_event.h>

// When a record was written, and for which event. What it does not say is 0.
struct record_stamp {
	uint64_t id;
	int64_t time_ns;
};

// What the events of a group had counted when a sample was taken (PERF_SAMPLE_READ).
struct sampled_totals {
	const uint64_t *first; // The next is `stride` words on.
	size_t count, stride;
};

// Each function reads record->size bytes, at least a header's worth, which the caller has checked
// are there. It returns false if they do not hold what `attr` says that they should.

// The events of one file agree on where the ID lies, so any of their attrs will find it. The time
// needs the event's own.
bool decode_stamp(const struct perf_event_header *record, const struct perf_event_attr *attr,
		  struct record_stamp *out);
// A PERF_RECORD_SAMPLE, which the results point into.
bool decode_sample(const struct perf_event_header *record, const struct perf_event_attr *attr,
		   struct sample *out, struct sampled_totals *totals);
// Any record. Kinds that no sink uses are skipped, and so is memory that is not executable.
bool decode_record(const struct perf_event_header *record, const struct perf_event_attr *attr,
		   const struct sample_sink *sink);
