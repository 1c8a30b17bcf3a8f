// The memory into which the kernel writes an event's records.
#pragma once
#include "base/error.h"

#include <linux/perf_event.h>

struct ring;
// The size is a power of two, and at least a page. EPERM means the limit on locked memory.
MUST_CHECK struct error *ring_map(int fd, size_t size, struct ring **out);
void ring_free(struct ring *ring); // Accepts NULL.
DEFINE_AUTO(struct ring *, ring_free)

// The oldest record, whole and aligned, or NULL. It is valid until ring_pop.
const struct perf_event_header *ring_peek(struct ring *ring);
void ring_pop(struct ring *ring);

// What to add to a record's CLOCK_MONOTONIC time to make it ours. The kernel's stamps take no
// notice of a time namespace. It reads a file.
int64_t ring_clock_offset_ns(void);
