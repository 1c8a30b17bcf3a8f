#include "report/diff.h"

#include "base/file.h"
#include "cli/command.h"
#include "html/html.h"
#include "profile/file.h"

#include <math.h>
#include <sys/stat.h>

enum { OPTION_ABSOLUTE = 256 };

#define DEFAULT_TOLERANCE_PERCENT 10

struct options {
	const char *paths[2];
	double tolerance_percent;
	bool is_absolute;
	void (*print)(const struct diff *diff, FILE *out);
};

static const struct argp_option options[] = {
	{ "tolerance", 't', "PERCENT", 0, "How much slower a type may become (default: 10)" },
	{ "absolute", OPTION_ABSOLUTE, 0, 0,
	  "Make no allowance for the machine: both ran on the same quiet one" },
	{ "format", 'f', "FORMAT", 0, "text (the default); json, a line for each type; or html" },
	{ 0 },
};

static double parse_percent(struct argp_state *state, const char *text)
{
	char *end;
	double percent = strtod(text, &end);
	bool has_sign = strcmp(end + strspn(end, " "), "%") == 0;
	if (end == text || (*end && !has_sign) || !(percent >= 0 && percent <= 1e6))
		argp_error(state, "--tolerance takes a percentage, such as 10 or 2.5%%");
	if (!has_sign && percent > 0 && percent < 1)
		argp_error(state, "--tolerance takes a percentage: write %g%% or %g%%",
			   100 * percent, percent);
	return percent;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case 't':
		chosen->tolerance_percent = parse_percent(state, value);
		return 0;
	case 'f':
		chosen->print = strcmp(value, "text") == 0   ? diff_print_text
				: strcmp(value, "json") == 0 ? diff_print_json
				: strcmp(value, "html") == 0 ? html_write_diff
							     : NULL;
		if (!chosen->print)
			argp_error(state, "--format takes text, json or html");
		return 0;
	case OPTION_ABSOLUTE:
		chosen->is_absolute = true;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num >= LENGTH(chosen->paths))
			return ARGP_ERR_UNKNOWN;
		chosen->paths[state->arg_num] = value;
		return 0;
	case ARGP_KEY_END:
		if (!chosen->paths[1])
			argp_error(state, "name two profiles, or two stores");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "OLD NEW",
	"Compare two profiles, or two stores, type by type.\v"
	"Exits 1 if a type is surely slower by more than the tolerance, 0 if none is, and 2 on an error. "
	"Only profiles show which calls are new or more frequent."
};

struct side {
	struct profile *profile;
	struct timings timings;
};

static void side_free(struct side *side)
{
	timings_free(&side->timings);
	profile_free(side->profile);
}

// A pipe can be read only once, and can only hold a profile.
static bool is_store(const char *path)
{
	struct stat status;
	char start[sizeof(SQLITE_MAGIC)];
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       file_read_into(start, sizeof(start), "%s", path) && strcmp(start, SQLITE_MAGIC) == 0;
}

static struct error *read_side(const char *path, struct side *side)
{
	AUTO(store_close) struct store *store = NULL;
	if (is_store(path))
		return store_open_to_read(path, &store) ?: timings_of_store(store, &side->timings);
	struct error *err = profile_load(path, &side->profile);
	if (!err)
		side->timings = timings_of_profile(side->profile);
	return err;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .tolerance_percent = DEFAULT_TOLERANCE_PERCENT,
				  .print = diff_print_text };
	argp_parse(&parser, argc, argv, 0, NULL, &chosen);
	__attribute__((cleanup(side_free))) struct side old = { 0 }, new = { 0 };
	struct error *err = read_side(chosen.paths[0], &old) ?: read_side(chosen.paths[1], &new);
	if (!err && !old.profile != !new.profile)
		err = error_hint(error_new("%s is a profile, and %s a store",
					   chosen.paths[!old.profile], chosen.paths[!!old.profile]),
				 "Name two profiles, or two stores.");
	if (err)
		return command_finish(err);
	struct shift_rules rules = { log1p(chosen.tolerance_percent / 100), chosen.is_absolute };
	__attribute__((cleanup(diff_free))) struct diff diff =
		diff_make(&old.timings, &new.timings, rules);
	// A gate must not pass for want of anything to compare.
	if (isnan(diff.common.value))
		return command_finish(error_hint(
			error_new("%s and %s have no type in common with enough units to compare",
				  chosen.paths[0], chosen.paths[1]),
			"Give both the same load, with some hundreds of requests of each kind. Stores match types by name, so run both builds with one profile."));
	chosen.print(&diff, stdout);
	return command_finish(NULL) ?: diff.regressions || diff.common.is_regression;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Compare two profiles or stores, type by type",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits =
		"Exits 1 if a type is surely slower by more than the tolerance, 0 if none is, and 2 on an error.",
};
