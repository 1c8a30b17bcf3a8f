// A profile, for people.
#pragma once
#include "profile/profile.h"

#include <stdio.h>

void profile_print(const struct profile *profile, FILE *out);
