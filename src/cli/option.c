#include "cli/option.h"

#include "base/text.h"
#include "counters/spelling.h"

int64_t option_whole(struct argp_state *state, const char *option, const char *text, int64_t least,
		     int64_t most)
{
	uint64_t number = 0;
	if (!spelling_number(text, 10, &number) || number < (uint64_t)least)
		argp_error(state, "%s takes a whole number of %s or more, in plain digits", option,
			   COUNT(least));
	if (number > (uint64_t)most)
		argp_error(state, "%s takes at most %s", option, COUNT(most));
	return (int64_t)number;
}

bool option_is_json(struct argp_state *state, const char *format)
{
	if (strcmp(format, "json") != 0 && strcmp(format, "text") != 0)
		argp_error(state, "--format takes text or json");
	return strcmp(format, "json") == 0;
}
