#include "report/diff.h"

#include "cli/command.h"
#include "cli/kind.h"
#include "cli/option.h"
#include "model/profile/file.h"
#include "report/html/html.h"

#include <errno.h>
#include <math.h>
#include <sys/stat.h>

enum { OPTION_ABSOLUTE = 256 };

#define DEFAULT_TOLERANCE_PERCENT 10

struct diff_choices {
	const char *paths[2];
	double tolerance_percent;
	bool is_absolute;
	void (*print)(const struct diff *diff, FILE *out);
};

static const struct argp_option options[] = {
	{ "tolerance", 't', "PERCENT", 0, "How much slower a type may become (default: 10%)" },
	{ "absolute", OPTION_ABSOLUTE, 0, 0,
	  "Make no allowance for the machine: both ran on the same quiet one" },
	{ "format", 'f', "text|json|html", 0,
	  "Print text (the default); JSON, a line for each type; or a page to share" },
	{ 0 },
};

static double parse_percent(struct argp_state *state, const char *text)
{
	double percent;
	bool has_sign;
	if (!option_read_percent(text, &percent, &has_sign) || percent < 0 || percent > 1e6)
		argp_error(state, "--tolerance takes a percentage, such as 10 or 2.5%%");
	if (!has_sign && percent > 0 && percent < 1)
		argp_error(state, "--tolerance takes a percentage: write %g%% or %g%%",
			   100 * percent, percent);
	return percent;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct diff_choices *chosen = state->input;
	switch (key) {
	case 't':
		chosen->tolerance_percent = parse_percent(state, value);
		return 0;
	case 'f':
		if (option_is_json(state, value))
			chosen->print = diff_print_json;
		else
			chosen->print =
				strcmp(value, "html") == 0 ? html_write_diff : diff_print_text;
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

static const struct argp parser = { options, parse_option, "OLD NEW",
				    "Compare two profiles, or two stores, type by type.\v"
				    "Only profiles show which calls are new or more frequent." };

static struct error *read_input(const char *path, struct profile **out)
{
	struct stat status;
	int code = stat(path, &status) < 0 ? errno : S_ISDIR(status.st_mode) ? EISDIR : 0;
	if (code)
		return error_hint(error_os(code, "cannot read %s", path),
				  "Name two profiles, or two stores.");
	if (kind_of_file(path) != KIND_STORE)
		return profile_load(path, out);
	AUTO(store_close) struct store *store = NULL;
	return store_open_to_read(path, &store) ?: diff_read_store(store, out);
}

static struct error *compare(const struct diff_choices *chosen, bool *has_regressed)
{
	const char *old_path = chosen->paths[0], *new_path = chosen->paths[1];
	AUTO(profile_free) struct profile *old = NULL, *new = NULL;
	struct error *err = read_input(old_path, &old) ?: read_input(new_path, &new);
	if (err)
		return err;
	if (!old->modules.count != !new->modules.count) {
		err = error_new("%s is a profile, and %s a store",
				old->modules.count ? old_path : new_path,
				old->modules.count ? new_path : old_path);
		return error_hint(err, "Name two profiles, or two stores.");
	}
	struct shift_rules rules = { log1p(chosen->tolerance_percent / 100), chosen->is_absolute };
	CLEANUP(diff_free) struct diff diff = diff_make(old, new, rules);
	bool has_compared = !isnan(diff.common.value);
	if (has_compared || diff.without_histogram)
		chosen->print(&diff, stdout);
	fflush(stdout); // So that an error comes last, where it is seen.
	// A gate must not pass for want of anything to compare.
	if (!has_compared && diff.without_histogram)
		return error_hint(
			error_new("no type of %s and %s can be compared without a histogram",
				  old_path, new_path),
			"Learn the profile that lacks them again, or give it those of a store with 'perfguard refine'.");
	if (!has_compared)
		return error_hint(
			error_new("%s and %s have no type in common with enough units to compare",
				  old_path, new_path),
			"Give both the same load, with some hundreds of requests of each kind. Stores match types by name, so run both builds with one profile.");
	*has_regressed = diff.regressions || diff.common.is_regression;
	return NULL;
}

static int run(int argc, char **argv)
{
	struct diff_choices chosen = { .tolerance_percent = DEFAULT_TOLERANCE_PERCENT,
				       .print = diff_print_text };
	command_parse(&diff_command, argc, argv, &chosen);
	bool has_regressed = false;
	int status = command_finish(compare(&chosen, &has_regressed));
	return status == EXIT_SUCCESS && has_regressed ? EXIT_FINDING : status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Compare two profiles or stores, type by type",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits =
		"Exits 1 if a type is surely slower by more than the tolerance, 0 if none is, and 2 on an error.",
	.run = run,
};
