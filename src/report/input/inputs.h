// What the files named to `report` hold, and which of their recordings it shows.
#pragma once
#include "report/options.h"

struct inputs {
	VEC(const char *) stores;
	bool are_guarded;     // `run` has written to one of the stores.
	recording_vec chosen; // Loaded in full.
	recording_vec others; // Only listed.
	size_t file_count;
	struct map skipped;    // A set of hashes of the paths that could not be read.
	struct error *failure; // If there is only one file, what is wrong with it.
	struct store *open_store;
	uint32_t open_number;
};

// With leaves_guarded, no recording is chosen from a store that `run` has used. Even on failure,
// *out is the caller's to free.
MUST_CHECK struct error *inputs_read(const struct report_options *options, bool leaves_guarded,
				     struct inputs *out);
void inputs_free(struct inputs *inputs);

// One is open at a time, as there may be thousands. Asking for it again gives the same connection,
// and so the same view of a store that is being written. *out is borrowed until the next call.
MUST_CHECK struct error *inputs_open_store(struct inputs *inputs, uint32_t number,
					   struct store **out);
void inputs_close_store(struct inputs *inputs); // An open one keeps its writer's log from reuse.

// Those of one store, as an array that is the caller's. NULL if it fails, and is skipped.
json_t *inputs_read_anomalies(struct inputs *inputs, const char *path);

// Takes the error, if there is one. Of several files, one that fails is named at once, and the
// report goes on without it.
void inputs_skip(struct inputs *inputs, const char *path, struct error *err);
// For when the report is written: an error if anything was skipped.
MUST_CHECK struct error *inputs_verdict(struct inputs *inputs);
