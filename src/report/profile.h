// A profile, for people.
#pragma once
#include "model/profile/profile.h"

#include <stdio.h>

void profile_print(const struct profile *profile, FILE *out);
void profile_print_why(const struct profile *profile, FILE *out);
// Why the type has its threshold, in a word or three.
const char *profile_threshold_reason(const struct profile_type *type);
