// A function with no name can often be known by its string constants: a format, an error message.
#pragma once
#include "guard/inspect/samples.h"

// For a culprit that has none, and its nearest callers. `files` has an entry for each of the tree's
// modules.
void hints_add(struct incident *incident, const file_vec *files);
