// Every incident of some stores, in brief, and grouped by culprit.
#pragma once
#include "base/map.h"
#include "model/store/reader.h"
#include "report/html/histogram.h"
#include "report/input/filter.h"
#include "report/input/namer.h"

// One run of one store.
struct census_run {
	uint32_t store; // An index into the paths.
	char *host, *program;
};

struct census_type {
	char *name; // NULL for units that fit none.
	bool is_backlog;
	int64_t threshold_ns; // The latest run's, or 0.
	struct histogram histogram;
};

struct census_culprit {
	char *heading;
	enum cause cause;
};

// Its run, type and culprit are indexes into the census.
struct census_row {
	int64_t id, time_ns, elapsed_ns, threshold_ns;
	int64_t waits_for; // If this is not 0, the culprit is that of the incident with this id.
	uint32_t run, type, culprit;
	enum cause cause;
	bool finished;
};

struct census {
	const struct filter *filter;
	struct store_totals totals;
	uint64_t filtered_out;
	VEC(struct census_run) runs;
	VEC(struct census_type) types;
	VEC(struct census_culprit) culprits;
	VEC(struct census_row) rows;		 // Store by store.
	struct map type_of_name, culprit_of_key; // To an index, plus 1.
};

// Even on failure, what could be read has been added.
MUST_CHECK struct error *census_add_store(struct census *census, const char *path, uint32_t number,
					  struct namer *namer);
void census_free(struct census *census);
