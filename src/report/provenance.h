// How a recording was taken and how far it can be believed, as `record` and `report` both put it.
#pragma once
#include "model/recording.h"

// "1,998 samples of cpu-clock (software) at 999 Hz, over 2.0 s". It is the caller's.
char *provenance_summary(const struct recording *recording);
// Sentences on its mode and skid, and on whatever is missing or doubtful.
string_vec provenance_remarks(const struct recording *recording);
// How to read the samples of single instructions, or NULL if they are where they belong.
const char *provenance_skid_warning(const struct recording *recording);
