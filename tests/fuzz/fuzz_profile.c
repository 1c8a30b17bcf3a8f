// A profile's text, and all that is done with one that is accepted.
#include "base/file.h"
#include "fuzz.h"
#include "model/profile/file.h"
#include "report/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(profile_free) struct profile *profile = NULL, *again = NULL;
	if (error_discard(profile_parse((const char *)data, size, &profile)))
		return 0;
	struct rules rules;
	profile_to_rules(profile, 3, &rules);
	AUTO(fclose) FILE *nowhere = fopen("/dev/null", "we");
	profile_print(profile, nowhere);
	profile_print_why(profile, nowhere);
	AUTO_FREE char *text = profile_format(profile, true);
	PROMISE(!profile_parse(text, strlen(text), &again));
	return 0;
}
