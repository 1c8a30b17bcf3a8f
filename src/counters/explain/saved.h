// Saved `perf stat` output, in any of its forms, read a block at a time in constant memory.
#pragma once
#include "counters/explain/lines.h"
#include "pmu/count.h"

enum { MOST_EVENTS_IN_BLOCK = 2048 };

// Replaces *block with the next one, which has no counts at the end of the file. Rows for single
// CPUs, cores or threads are added up. `runs` is 0 if there were several and the file does not say
// how many. Lines that are not perf's are passed over.
MUST_CHECK struct error *saved_next_block(struct lines *lines, struct count_block *block);
// Whether the line is beyond doubt one of perf's.
bool saved_recognises(const char *line);
