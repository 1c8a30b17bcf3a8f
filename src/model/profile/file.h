// A profile as a JSON file. docs/formats.md describes it.
#pragma once
#include "model/profile/profile.h"

#define PROFILE_SIZE_LIMIT (64 << 20)

// Every number and index in the result has been checked against the rest of it.
MUST_CHECK struct error *profile_load(const char *path, struct profile **out);
MUST_CHECK struct error *profile_parse(const char *text, size_t size, struct profile **out);
// An existing file is replaced in one step, or left whole.
MUST_CHECK struct error *profile_save(const struct profile *profile, const char *path);
// The file's text, which is the caller's.
char *profile_format(const struct profile *profile, bool on_one_line);
