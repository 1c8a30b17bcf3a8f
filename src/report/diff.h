// A comparison of two profiles or stores, for people and for programs.
#pragma once
#include "guard/revise/diff.h"

#include <stdio.h>

void diff_print_text(const struct diff *diff, FILE *out);
void diff_print_json(const struct diff *diff, FILE *out);
