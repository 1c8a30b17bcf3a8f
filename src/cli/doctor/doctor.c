#include "cli/doctor/checks.h"

#include "base/json.h"
#include "cli/command.h"

static bool as_json;

static const struct option_row options[] = {
	FORMAT_OPTION(&as_json, "a line for each facility"),
	{ 0 },
};

static void print_json(const struct facility *facility, const struct check_result *result)
{
	AUTO_JSON json_t *line =
		json_pack("{ss sb so ss so}", "facility", facility->name, "works", result->works,
			  "detail", json_text(result->detail), "needed_for", facility->purpose,
			  "remedy", json_text(*result->remedy ? result->remedy : NULL));
	json_print_line(line, stdout);
}

static void print_text(const struct facility *facility, const struct check_result *result)
{
	enum { NAME_WIDTH = 16, INDENT = NAME_WIDTH + 7 };
	AUTO_FREE char *detail = text_printable(result->detail);
	AUTO_FREE char *remedy = text_printable(result->remedy);
	printf("%-*s  %-3s  %s\n", NAME_WIDTH, facility->name, result->works ? "yes" : "no",
	       detail);
	if (!result->works)
		printf("%*sNeeded for: %s\n", INDENT, "", facility->purpose);
	if (*remedy)
		printf("%*s%s\n", INDENT, "", remedy);
}

static struct error *check_each(const struct facility *facility)
{
	struct error *err = NULL;
	for (; !err && facility->name; facility++) {
		struct check_result result = doctor_check(facility);
		(as_json ? print_json : print_text)(facility, &result);
		err = command_flush(); // Or the next check's child could write it again.
	}
	return err;
}

static int run(void)
{
	return command_finish(check_each(event_facilities) ?: check_each(process_facilities));
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Say what this machine allows, and how to allow more",
	.description =
		"Try each facility that perfguard uses, and say what would allow those that do not work. "
		"Nothing is changed. Run it as the same user, and in the same container, as the rest.",
	.options = { options },
	.exits = "Exits 0 whatever it finds, and 2 on an error.",
	.run = run,
};
