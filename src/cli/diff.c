#include "report/diff.h"

#include "cli/command.h"
#include "cli/kind.h"
#include "model/profile/file.h"
#include "report/html/html.h"

#include <errno.h>
#include <math.h>
#include <sys/stat.h>

#define DEFAULT_TOLERANCE_PERCENT 10

static struct {
	const char *paths[2];
	double tolerance_percent;
	bool is_absolute;
	const char *format;
} chosen = { .tolerance_percent = DEFAULT_TOLERANCE_PERCENT, .format = "text" };

static void parse_tolerance(struct argp_state *state, char *text)
{
	double percent;
	bool has_sign;
	if (!option_read_percent(text, &percent, &has_sign) || percent < 0 || percent > 1e6)
		argp_error(state, "--tolerance takes a percentage, such as 10 or 2.5%%");
	if (!has_sign && percent > 0 && percent < 1)
		argp_error(state, "--tolerance takes a percentage: write %g%% or %g%%",
			   100 * percent, percent);
	chosen.tolerance_percent = percent;
}

static void parse_path(struct argp_state *state, char *path)
{
	if (state->arg_num >= LENGTH(chosen.paths))
		argp_error(state, "did not expect '%s'", path);
	else
		chosen.paths[state->arg_num] = path;
}

static void check_options(struct argp_state *state)
{
	if (!chosen.paths[1])
		argp_error(state, "name two profiles, or two stores");
}

static const struct option_row options[] = {
	{ "tolerance", 't', "PERCENT", "How much slower a type may become (default: 10%)",
	  .parse = parse_tolerance },
	{ "absolute", 0, NULL, "Make no allowance for the machine: both ran on the same quiet one",
	  .flag = &chosen.is_absolute },
	{ "format", 'f', "text|json|html",
	  "Print text (the default); JSON, a line for each type; or a page to share",
	  .choice = &chosen.format },
	{ 0 },
};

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

static void print(const struct diff *diff)
{
	if (strcmp(chosen.format, "json") == 0)
		diff_print_json(diff, stdout);
	else if (strcmp(chosen.format, "html") == 0)
		html_write_diff(diff, stdout);
	else
		diff_print_text(diff, stdout);
}

static struct error *compare(bool *has_regressed)
{
	const char *old_path = chosen.paths[0], *new_path = chosen.paths[1];
	AUTO(profile_free) struct profile *old = NULL, *new = NULL;
	struct error *err = read_input(old_path, &old) ?: read_input(new_path, &new);
	if (!old || !new)
		return err;
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes error_hint to return NULL.
	if (!old->modules.count != !new->modules.count) {
		err = error_new("%s is a profile, and %s a store",
				old->modules.count ? old_path : new_path,
				old->modules.count ? new_path : old_path);
		return error_hint(err, "Name two profiles, or two stores.");
	}
	struct shift_rules rules = { log1p(chosen.tolerance_percent / 100), chosen.is_absolute };
	CLEANUP(diff_free) struct diff diff = diff_make(old, new, rules);
	bool has_compared = !isnan(diff.common.value);
	if (has_compared || diff.without_histogram)
		print(&diff);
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

static int run(void)
{
	bool has_regressed = false;
	int status = command_finish(compare(&has_regressed));
	return status == EXIT_SUCCESS && has_regressed ? EXIT_FINDING : status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "Compare two profiles or stores, type by type",
	.usage = "OLD NEW",
	.description = "Compare two profiles, or two stores, type by type.\v"
		       "Only profiles show which calls are new or more frequent.",
	.options = { options, check_options },
	.operands = { .parse = parse_path },
	.exits =
		"Exits 1 if a type is surely slower by more than the tolerance, 0 if none is, and 2 on an error.",
	.run = run,
};
