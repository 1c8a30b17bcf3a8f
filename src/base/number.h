// A number as it is written in any locale.
#pragma once
#include <stdbool.h>

// Reads all of text, given that its decimal mark is '.' or ','. The other of the two, an apostrophe
// or any kind of space may separate groups of digits.
bool number_parse(const char *text, char decimal_mark, double *out);
