// The options that `run` and `attach` share, and the profile that they lead to.
#pragma once
#include "cli/outlets.h"
#include "guard/watch/session.h"

struct guarding {
	const char *profile_path;
	bool relearns;
	struct outlets outlets;
	struct supervisor_options supervisor; // We own its profile, cache path and sinks.
};

// For a parser whose first child input is a zeroed struct guarding.
extern const struct argp_child guarding_children[];

void guarding_free(struct guarding *guarding); // What it holds.
DEFINE_AUTO(struct guarding *, guarding_free)
// Loads the profile that the user named.
MUST_CHECK struct error *guarding_load(struct guarding *guarding);
// Loads the one that was learned for this program last time, if any. The image is NULL for a
// script.
void guarding_recall(struct guarding *guarding, const struct image *image, char *const *arguments);
