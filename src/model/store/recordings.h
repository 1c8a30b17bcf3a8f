// The recordings in a store.
#pragma once
#include "model/recording.h"
#include "model/store/database.h"

// Adds the recording and sets its id, or writes what has changed since the last call. After a
// failure the store is as it was, and the call may be made again.
MUST_CHECK struct error *store_put_recording(struct store *store, struct recording *recording);

// Appends them, the oldest first, without their functions, calls and instructions.
MUST_CHECK struct error *store_list_recordings(const struct store *store, recording_vec *out);
// Fills in the rest of one that was listed.
MUST_CHECK struct error *store_load_recording(const struct store *store,
					      struct recording *recording);
