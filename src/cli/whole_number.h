// The value of an option that counts something.
#pragma once
#include <argp.h>
#include <stdint.h>

// From 1 to `most`. Exits with a message if it is not.
int64_t whole_number_parse(struct argp_state *state, const char *option, const char *text,
			   int64_t most);
