#include "cli/command.h"
#include "cli/option.h"
#include "profile/file.h"
#include "report/profile.h"

struct options {
	const char *path;
	bool as_json;
};

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0,
	  "text (the default), or json: the whole profile on one line" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	if (key == 'f')
		chosen->as_json = option_is_json(state, value);
	else if (key == ARGP_KEY_ARG && !chosen->path)
		chosen->path = value;
	else if (key == ARGP_KEY_NO_ARGS)
		argp_error(state, "name a profile");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp parser = {
	options, parse_option, "PROFILE",
	"List a profile's loops, types, thresholds and guards, and the sites that were refused."
};

static int run(int argc, char **argv)
{
	struct options chosen = { 0 };
	argp_parse(&parser, argc, argv, 0, NULL, &chosen);
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = profile_load(chosen.path, &profile);
	AUTO_FREE char *line = !err && chosen.as_json ? profile_format(profile, true) : NULL;
	if (line)
		fputs(line, stdout);
	else if (!err)
		profile_print(profile, stdout);
	return command_finish(err);
}

const struct command show_command = {
	.name = "show",
	.summary = "Describe a profile",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = EXITS_0_OR_2,
};
