#include "cli/whole_number.h"

#include "base/text.h"

#include <errno.h>

int64_t whole_number_parse(struct argp_state *state, const char *option, const char *text,
			   int64_t most)
{
	char *end;
	errno = 0;
	long long number = strtoll(text, &end, 10);
	if (*end || errno || number < 1)
		argp_error(state, "%s takes a whole number above 0, in plain digits", option);
	if (number > most)
		argp_error(state, "%s takes at most %s", option, COUNT(most));
	return number;
}
