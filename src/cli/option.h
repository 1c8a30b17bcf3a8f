// The values of options that many commands take. Each exits with a message if the text will not do.
#pragma once
#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

int64_t option_whole(struct argp_state *state, const char *option, const char *text, int64_t least,
		     int64_t most);
bool option_is_json(struct argp_state *state, const char *format); // Or else it is "text".
