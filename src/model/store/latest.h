// What a live view asks of a store again and again, without reading any evidence.
#pragma once
#include "model/store/reader.h"

// By these, a copy of an incident is known to be current.
struct incident_stamp {
	int64_t id, elapsed_ns;
	bool finished;
};

typedef VEC(struct incident_stamp) stamp_vec;

// Appends those of the latest incidents, the newest first.
MUST_CHECK struct error *store_list_latest(const struct store *store, int64_t most, stamp_vec *out);

// The type is printable. It is NULL for units that fit none, and for backlogs.
typedef void type_count_visitor(const char *type, bool is_backlog, uint64_t count,
				int64_t latest_threshold_ns, void *context);
MUST_CHECK struct error *store_count_by_type(const struct store *store, type_count_visitor *visit,
					     void *context);
