// The records of a perf.data file, in the order in which they were written. It reads both the file
// format and the pipe format, compressed or not, and holds one record at a time.
#pragma once
#include "counters/record/perf_header.h"

#include <stdio.h>

// Whether a file that starts so is perf's, or was before it was cut.
bool perf_file_has_magic(const void *start, size_t size);

struct perf_file;
// Borrows all three. The header is filled in, now and as records are read.
MUST_CHECK struct error *perf_file_open(FILE *in, const char *name, struct perf_header *header,
					struct perf_file **out);
void perf_file_close(struct perf_file *file);
DEFINE_AUTO(struct perf_file *, perf_file_close)

struct perf_record {
	// Aligned, and valid until the next. NULL at the end.
	const struct perf_event_header *bytes;
	uint64_t offset; // For perf_file_reread, or 0 if it cannot be.
};

// The next of the kernel's records, or PERF_OWN_FINISHED_ROUND.
MUST_CHECK struct error *perf_file_next(struct perf_file *file, struct perf_record *out);
// The result is valid until the next call.
MUST_CHECK struct error *perf_file_reread(struct perf_file *file, uint64_t offset, size_t size,
					  const struct perf_event_header **out);
MUST_CHECK struct error *perf_file_damaged(const struct perf_file *file, const char *what);
