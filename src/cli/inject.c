#include "base/file.h"
#include "base/home.h"
#include "base/notice.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "guard/enter/inject/coverage.h"
#include "guard/enter/inject/rewrite.h"
#include "guard/link/guards.h"
#include "model/profile/file.h"

#include <errno.h>
#include <sys/stat.h>

static struct {
	const char *profile_path, *output_path, *input_path, *agent_folder;
} chosen;

static void parse_agent_folder(struct argp_state *state, char *path)
{
	// Otherwise the program would load code from wherever it happened to be started.
	if (path[0] != '/' && strcmp(path, "$ORIGIN") != 0 && !text_starts_with(path, "$ORIGIN/"))
		argp_error(state, "--agent-dir takes a full path, or one that starts with $ORIGIN");
	chosen.agent_folder = path;
}

static void check_options(struct argp_state *state)
{
	if (!chosen.profile_path)
		argp_error(
			state,
			"name the profile, with -p; 'perfguard learn -o PROFILE -- PROGRAM' makes one");
	if (!chosen.output_path)
		argp_error(state, "name the copy to write, with -o");
}

static const struct option_row options[] = {
	{ "profile", 'p', "PROFILE", "The profile that 'perfguard learn' wrote",
	  .text = &chosen.profile_path },
	{ "output", 'o', "OUTPUT", "Write the copy here", .output_file = &chosen.output_path },
	{ "agent-dir", 0, "DIR",
	  "Where perfguard and its agent will be installed (default: where they are now). $ORIGIN stands for the program's folder",
	  .parse = parse_agent_folder },
	{ 0 },
};

static struct error *check_output(void)
{
	const char *path = chosen.output_path;
	struct error *err = output_check_apart(path, chosen.input_path, "input");
	if (!err)
		err = output_check_apart(path, chosen.profile_path, "profile");
	return err ?: output_check_replaceable(path, KIND_PROGRAM);
}

static struct error *explain_mismatch(const struct image *image, const struct profile *profile)
{
	AUTO_FREE char *real = realpath(image->path, NULL);
	VEC_EACH(module, &profile->modules)
		if (real && strcmp(text_base_name(real), text_base_name(module->path)) == 0)
			return error_new(
				"the profile is of another build of %s: it has ID %s, and this one %s",
				image->path, module_id_text(&module->id).text,
				module_id_text(&image->id).text);
	return error_new(
		"the profile is of %s and its libraries, and %s is not one of those builds",
		profile->modules.items[0].path, image->path);
}

static struct error *find_module(const struct image *image, const struct profile *profile,
				 uint32_t *out)
{
	if (rewrite_find_injection(image))
		return error_hint(error_new("%s already has guards built in", image->path),
				  "Inject the file that it was made from.");
	int module = profile_find_module(profile, &image->id);
	if (module < 0)
		return error_hint(explain_mismatch(image, profile),
				  "Make a profile of this build with 'perfguard learn'.");
	if (!image_section(image, ".eh_frame", NULL))
		return error_hint(error_new("%s has lost its section headers", image->path),
				  "Inject the file as it was linked.");
	struct module_coverage holdings = coverage_of_module(profile, module);
	if (module && !holdings.markers && !holdings.guards)
		return error_hint(error_new("the profile has no guard in %s", image->path),
				  "Ship it as it is.");
	*out = module;
	return NULL;
}

static struct error *leave_out_hidden_loops(struct profile *profile)
{
	AUTO_VEC u32_vec hidden = { 0 };
	VEC_EACH(loop, &profile->loops)
		if (coverage_loop_is_hidden(profile, loop))
			vec_push(&hidden, loop - profile->loops.items);
	if (!coverage_drop_hidden_loops(profile))
		return error_hint(
			error_new(
				"the program waits inside the C library, as fgets and sleep do, where an injected copy cannot see it"),
			"Guard it with 'perfguard run' instead.");
	VEC_EACH(loop, &hidden)
		notice("loop %u goes unguarded: it waits inside the C library, as "
		       "fgets and sleep do",
		       *loop + 1);
	return NULL;
}

// What it costs to ship a library with these holdings as it is. The result is the caller's.
static char *describe_loss(const struct profile *profile, const struct module_coverage *holdings)
{
	if (holdings->markers)
		return xstrdup(
			"Without it, requests that are served together count as one, or not at all.");
	AUTO_FREE char *types = NULL;
	VEC_EACH(type, &profile->types)
		if (coverage_type_needs(type, holdings))
			text_append(&types, ", ", type->name);
	if (!types)
		return xstrdup("Without it, some types are told apart less well.");
	return xasprintf("Without it, these types are taken for others, or go untyped: %s.", types);
}

static void warn_of_library(const struct profile *profile, uint32_t module)
{
	struct module_coverage holdings = coverage_of_module(profile, module);
	if (!holdings.markers && !holdings.guards)
		return;
	const char *path = profile->modules.items[module].path;
	size_t count = holdings.markers ?: holdings.guards;
	AUTO_FREE char *message =
		xasprintf("%s holds %zu %s%s, so inject it too", path, count,
			  holdings.markers ? "marker" : "guard", text_plural(count));
	AUTO_FREE char *detail = describe_loss(profile, &holdings);
	notice_with_detail(message, detail);
}

static void warn_of_gaps(const struct profile *profile)
{
	for (uint32_t module = 1; module < profile->modules.count; module++)
		warn_of_library(profile, module);
	notice("the copy sees calls to the C library, but not that library's calls to "
	       "itself, such as stdio's reads");
	if (coverage_waits_for_terminal(profile))
		notice_with_detail(
			"the program waits for a terminal or standard input. If it does so through stdio, every pause will be reported as a stall",
			"In that case, guard it with 'perfguard run' instead.");
}

static struct error *save(const struct image *image, const byte_vec *bytes)
{
	struct stat input;
	struct error *err =
		file_replace(chosen.output_path, (const char *)bytes->items, bytes->count);
	if (err)
		return err;
	if (fstat(image->fd, &input) < 0 || chmod(chosen.output_path, input.st_mode & 0777) < 0)
		return error_os(errno, "cannot set the mode of %s", chosen.output_path);
	if (input.st_mode & (S_ISUID | S_ISGID))
		notice("the copy is not set-ID, as the original is. If you make "
		       "it so, it ignores " STORE_VARIABLE " whenever it gains privileges");
	return NULL;
}

static struct error *write_copy(struct image *image, struct profile *profile)
{
	// Before any loop is left out, since the supervisor does that again by itself.
	AUTO_FREE char *text = profile_format(profile, true);
	AUTO_FREE char *home = NULL;
	AUTO_VEC patch_vec patches = { 0 };
	uint32_t module = 0;
	struct error *err = leave_out_hidden_loops(profile);
	if (!err)
		err = find_module(image, profile, &module);
	if (!err)
		err = guards_list(profile, module, image, &patches);
	if (!err)
		err = home_find(&home);
	if (err)
		return err;

	const char *agent_folder = chosen.agent_folder ?: home;
	struct rewrite rewrite = { &patches, text, module ? NULL : agent_folder };
	struct rewritten copy;
	err = rewrite_module(image, &rewrite, &copy);
	if (err)
		return error_hint(error_wrap(err, "cannot inject %s", image->path),
				  "Guard it with 'perfguard run' instead.");
	AUTO_VEC byte_vec bytes = copy.bytes;
	err = save(image, &bytes);
	if (err)
		return err;
	notice("wrote %s, with %zu guarded function%s", chosen.output_path, patches.count,
	       text_plural(patches.count));
	if (copy.lost_shadow_stack)
		notice("a guard displaces a call, so the copy is no longer marked as "
		       "fit for a shadow stack");
	if (!module)
		warn_of_gaps(profile);
	return NULL;
}

static int run(void)
{
	AUTO(profile_free) struct profile *profile = NULL;
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(chosen.input_path, &image);
	if (!err)
		err = profile_load(chosen.profile_path, &profile);
	if (!err)
		err = check_output();
	return command_finish(err ?: write_copy(image, profile));
}

const struct command inject_command = {
	.name = "inject",
	.summary = "Build the guards into a copy of a program",
	.usage = "-p PROFILE -o OUTPUT BINARY",
	.description =
		"Write a copy of a program, or of one of its libraries, with the guards built in.\v"
		"The copy reports to the store that " STORE_VARIABLE
		" names. Without that variable, it behaves as the original.",
	.options = { options, check_options },
	.operands = { .only = &chosen.input_path,
		      .if_none = "name the program or library to copy",
		      .if_several = "name one program or library at a time" },
	.run = run,
};
