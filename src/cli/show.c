#include "cli/command.h"
#include "model/profile/file.h"
#include "report/profile.h"

#define SAVED_PROFILES "Those that run and attach learn by themselves are in ~/.cache/perfguard."

static struct {
	const char *path;
	bool as_json, tells_why;
} chosen;

static const struct option_row options[] = {
	FORMAT_OPTION(&chosen.as_json, "the whole profile on one line"),
	{ "why", 'w', NULL, "List instead the call sites that learning weighed, and why each lost",
	  .flag = &chosen.tells_why },
	{ 0 },
};

static int run(void)
{
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = profile_load(chosen.path, &profile);
	if (err)
		return command_finish(err);
	if (chosen.as_json) {
		AUTO_FREE char *line = profile_format(profile, true);
		fputs(line, stdout);
	} else if (chosen.tells_why) {
		profile_print_why(profile, stdout);
	} else {
		profile_print(profile, stdout);
	}
	return command_finish(NULL);
}

const struct command show_command = {
	.name = "show",
	.summary = "Describe a profile",
	.usage = "PROFILE",
	.description = "List a profile's loops, types, thresholds and guards, and the "
		       "sites that were refused.\v" SAVED_PROFILES,
	.options = { options },
	.operands = { .only = &chosen.path,
		      .if_none = "name a profile. " SAVED_PROFILES,
		      .if_several = "name one profile; 'perfguard diff' compares two" },
	.run = run,
};
