// Completes a profile, so that it can outlive its program's build and its reader's edits.
#pragma once
#include "guard/revise/builds.h"

// Call it before saving. It notes each new type's name and threshold as learned, and the landmarks
// of the modules whose files are still the profile's builds. It decodes all of their code.
void seal_profile(struct profile *profile, const struct whereabouts *where);
// The second part alone.
void seal_landmarks(struct profile *profile, const struct whereabouts *where);
