// What a perf.data file says about its recording: in its header or, if it was piped, in records of
// perf's own. The bytes are untrusted, and need not be aligned.
#pragma once
#include "abi/identity.h"
#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

#include <linux/perf_event.h>

// perf's own kinds of record, which follow the kernel's.
enum {
	PERF_OWN_FIRST = 64,
	PERF_OWN_ATTR = 64,
	PERF_OWN_TRACING_DATA = 66,
	PERF_OWN_BUILD_ID = 67,
	PERF_OWN_FINISHED_ROUND = 68,
	PERF_OWN_AUXTRACE = 71,
	PERF_OWN_EVENT_UPDATE = 78,
	PERF_OWN_FEATURE = 80,
	PERF_OWN_COMPRESSED = 81,
	PERF_OWN_COMPRESSED2 = 83,
};

struct perf_file_event {
	struct perf_event_attr attr; // Cut or padded to the size that we know.
	char *name;		     // Or NULL.
};

// A zeroed one is empty.
struct perf_header {
	VEC(struct perf_file_event) events;
	struct map event_of_id, build_of_path; // To a place in the list, plus 1.
	VEC(struct module_id) builds;
	char *command, *architecture; // Or NULL.
};

void perf_header_free(struct perf_header *header);

// These return false if the bytes make no sense.
bool perf_header_add_event(struct perf_header *header, const uint8_t *attr, size_t attr_size,
			   const uint8_t *ids, size_t ids_size);
bool perf_header_wants_feature(uint64_t feature);
bool perf_header_add_feature(struct perf_header *header, uint64_t feature, const uint8_t *bytes,
			     size_t size);
// One of perf's own records. Those that say nothing of the header are ignored.
bool perf_header_add_record(struct perf_header *header, const struct perf_event_header *record);

// NULL if none was recorded, or several were.
const struct module_id *perf_header_build(const struct perf_header *header, const char *path);
char *perf_header_event_name(const struct perf_file_event *event); // The caller's.
