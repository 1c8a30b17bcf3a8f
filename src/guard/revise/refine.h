// Feeds what happened in production back into a profile.
#pragma once
#include "guard/revise/builds.h"
#include "guard/revise/changes.h"
#include "guard/revise/history.h"

// For a profile from before learned values were kept: works out what was edited.
void refine_recall_edits(struct profile *profile);
// Recalibrates the thresholds, and makes types of the accepted incidents. With `may_raise`, one
// that no guard can tell apart raises its own type's threshold instead.
void refine_profile(struct profile *profile, const struct history *history,
		    const struct build_paths *where, bool may_raise, change_vec *changes);
