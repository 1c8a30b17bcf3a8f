// Completes a profile, so that it can outlive its program's build and its reader's edits.
#pragma once
#include "guard/revise/builds.h"

// Call it before saving. It notes each new type's name and threshold as learned, and the landmarks
// of the modules whose files are still the profile's builds. It decodes all of their code.
void finalize_profile(struct profile *profile, const struct build_paths *where);
// The second part alone.
void finalize_landmarks(struct profile *profile, const struct build_paths *where);
