// What the files named to `report` hold, and which of their recordings it shows.
#pragma once
#include "report/format.h"

struct inputs {
	VEC(const char *) stores;
	bool are_guarded;     // `run` has written to one of the stores.
	recording_vec chosen; // Loaded in full.
	recording_vec others; // Only listed.
};

// With leaves_guarded, no recording is chosen from a store that `run` has used. Even on failure,
// *out is the caller's to free.
MUST_CHECK struct error *inputs_read(const struct report_request *request, bool leaves_guarded,
				     struct inputs *out);
void inputs_free(struct inputs *inputs);
