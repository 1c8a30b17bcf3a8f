#include "cli/command.h"
#include "cli/option.h"
#include "model/profile/file.h"
#include "report/profile.h"

#define SAVED_PROFILES "Those that run and attach learn by themselves are in ~/.cache/perfguard."

struct show_choices {
	const char *path;
	bool as_json, tells_why;
};

static const struct argp_option options[] = {
	FORMAT_OPTION("the whole profile on one line"),
	{ "why", 'w', 0, 0,
	  "List instead the call sites that learning weighed, and why each lost" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct show_choices *chosen = state->input;
	switch (key) {
	case 'f':
		chosen->as_json = option_is_json(state, value);
		return 0;
	case 'w':
		chosen->tells_why = true;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num)
			argp_error(state, "name one profile; 'perfguard diff' compares two");
		chosen->path = value;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name a profile. " SAVED_PROFILES);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"PROFILE",
	"List a profile's loops, types, thresholds and guards, and the "
	"sites that were refused.\v" SAVED_PROFILES,
};

static int run(int argc, char **argv)
{
	struct show_choices chosen = { 0 };
	command_parse(&show_command, argc, argv, &chosen);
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
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
