#include "doctor/doctor.h"

#include "base/json.h"
#include "cli/command.h"
#include "cli/option.h"

static const struct argp_option options[] = {
	{ "format", 'f', "FORMAT", 0, "text (the default), or json, a line for each facility" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	if (key != 'f')
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = option_is_json(state, value);
	return 0;
}

static const struct argp parser = {
	options, parse_option, NULL,
	"Try each facility that perfguard uses, and say what would allow those that do not work. "
	"Nothing is changed. Run it as the same user, and in the same container, as the rest."
};

static void print_json(const struct facility *facility, const struct checkup *checkup)
{
	AUTO_JSON json_t *line =
		json_pack("{ss sb so ss so}", "facility", facility->name, "works", checkup->works,
			  "detail", json_text(checkup->detail), "needed_for", facility->purpose,
			  "remedy", json_text(*checkup->remedy ? checkup->remedy : NULL));
	json_dumpf(line, stdout, 0);
	putchar('\n');
}

static void print_text(const struct facility *facility, const struct checkup *checkup)
{
	enum { NAME_WIDTH = 16, INDENT = NAME_WIDTH + 7 };
	AUTO_FREE char *detail = text_printable(checkup->detail);
	AUTO_FREE char *remedy = text_printable(checkup->remedy);
	printf("%-*s  %-3s  %s\n", NAME_WIDTH, facility->name, checkup->works ? "yes" : "no",
	       detail);
	if (!checkup->works)
		printf("%*sNeeded for: %s\n", INDENT, "", facility->purpose);
	if (*remedy)
		printf("%*s%s\n", INDENT, "", remedy);
}

static int run(int argc, char **argv)
{
	bool is_json = false;
	argp_parse(&parser, argc, argv, 0, NULL, &is_json);
	for (size_t i = 0; i < facility_count; i++) {
		fflush(stdout); // Or a child could write it again.
		struct checkup checkup = doctor_check(&facilities[i]);
		(is_json ? print_json : print_text)(&facilities[i], &checkup);
	}
	return command_finish(NULL);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Say what this machine allows, and how to allow more",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = "Exits 0 whatever it finds, and 2 on an error.",
};
