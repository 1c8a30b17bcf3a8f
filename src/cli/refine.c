#include "guard/revise/refine.h"

#include "base/json.h"
#include "cli/command.h"
#include "cli/output.h"
#include "guard/revise/carry.h"
#include "guard/revise/finalize.h"
#include "model/profile/file.h"

static struct {
	const char *profile_path, *output_path, *store_path;
	VEC(char *) accepted;
	text_vec builds;
	bool may_raise, as_json;
} chosen;

// A C++ name may hold commas of its own.
static void parse_accepted(struct argp_state *state, char *list)
{
	if (!list[strspn(list, ", ")])
		argp_error(state, "--accept takes ids, a name, or all");
	if (list[strspn(list, "0123456789#, ")]) {
		vec_push(&chosen.accepted, list);
		return;
	}
	for (char *id; (id = strsep(&list, ", "));)
		if (*id)
			vec_push(&chosen.accepted, id);
}

static void check_options(struct argp_state *state)
{
	if (!chosen.profile_path)
		argp_error(state, "name the profile to start from, with -p");
	if (!chosen.output_path)
		argp_error(state, "name the profile to write, with -o");
	if (!chosen.store_path && (chosen.accepted.count || !chosen.builds.count))
		argp_error(state, "name the store that 'perfguard run' wrote");
}

static const struct option_row options[] = {
	{ "profile", 'p', "PROFILE", "The profile to start from", .text = &chosen.profile_path },
	{ "output", 'o', "NEW", "Write the new profile here, which may be PROFILE itself",
	  .output_file = &chosen.output_path },
	{ "accept", 'a', "WHICH",
	  "Accept incidents as normal: ids as in 3,7; or the name of their type or of a function on their stacks; or all. May be repeated",
	  .parse = parse_accepted },
	{ "raise", 0, NULL,
	  "Where no guard can tell an accepted incident from its type, raise that type's threshold",
	  .flag = &chosen.may_raise },
	{ "for", 0, "BINARY",
	  "Carry the profile over to this build of its program. Repeat it for libraries that have moved",
	  .each = &chosen.builds },
	FORMAT_OPTION(&chosen.as_json, "a line for each change"),
	{ 0 },
};

// A file that is none of the profile's libraries is its program.
static struct error *place_builds(const struct profile *profile, struct build_paths *where)
{
	*where = (struct build_paths){ .is_named_by_user = true,
				       .libraries = chosen.builds.items,
				       .library_count = chosen.builds.count };
	VEC_EACH(path, &chosen.builds) {
		AUTO(image_free) struct image *image = NULL;
		struct error *err = image_open(*path, &image);
		if (err)
			return error_hint(err, "Give --for the path of the program's own binary.");
		bool is_library = false;
		for (size_t i = 1; i < profile->modules.count; i++)
			is_library |= builds_share_name(profile->modules.items[i].path, *path);
		if (!is_library && where->executable)
			return error_hint(
				error_new("neither %s nor %s is a library of the profile's",
					  where->executable, *path),
				"Give --for one program, and only libraries that the profile lists.");
		if (!is_library)
			where->executable = *path;
	}
	return NULL;
}

static struct error *apply_store(struct profile *profile, const struct build_paths *where,
				 change_vec *changes)
{
	AUTO(store_close) struct store *store = NULL;
	AUTO(history_free) struct history *history = NULL;
	struct error *err = store_open_to_read(chosen.store_path, &store);
	if (!err)
		err = history_read(store, profile, chosen.accepted.items, chosen.accepted.count,
				   &history);
	if (!err)
		refine_profile(profile, history, where, chosen.may_raise, changes);
	return err;
}

static struct error *revise(struct profile *profile, change_vec *changes)
{
	struct build_paths where;
	struct error *err = place_builds(profile, &where);
	if (err)
		return err;
	refine_recall_edits(profile);
	if (!profile->landmarks.count) // The old build may still be here to give them.
		finalize_landmarks(profile, &(struct build_paths){ 0 });
	if (chosen.builds.count)
		err = carry_profile(profile, &where, changes);
	if (!err && chosen.store_path)
		err = apply_store(profile, &where, changes);
	if (!err)
		finalize_profile(profile, &where);
	return err;
}

static void print_change(const struct change *change, bool as_json)
{
	if (!as_json) {
		AUTO_FREE char *line = xasprintf("%s%s%s", change->type ?: "",
						 change->type ? ": " : "", change->text);
		AUTO_FREE char *printable = text_printable(line);
		puts(printable);
		return;
	}
	AUTO_JSON json_t *json = json_pack(
		"{ss so so so so}", "change", change_kind_name(change->kind), "type",
		json_text(change->type), "old_threshold_ms", json_ms(change->old_ns),
		"new_threshold_ms", json_ms(change->new_ns), "text", json_text(change->text));
	json_print_line(json, stdout);
}

static int run(void)
{
	AUTO(profile_free) struct profile *profile = NULL;
	CLEANUP(changes_free) change_vec changes = { 0 };
	struct error *err = profile_load(chosen.profile_path, &profile);
	if (!err)
		err = output_check_replaceable(chosen.output_path, KIND_PROFILE);
	if (!err)
		err = revise(profile, &changes);
	if (!err)
		err = profile_save(profile, chosen.output_path);
	for (size_t i = 0; !err && i < changes.count; i++)
		print_change(&changes.items[i], chosen.as_json);
	if (!err && !changes.count && !chosen.as_json)
		puts("No type, guard or threshold needed to change.");
	return command_finish(err);
}

const struct command refine_command = {
	.name = "refine",
	.summary = "Improve a profile from a store, or carry it to a new build",
	.usage = "-p PROFILE -o NEW STORE\n-p PROFILE -o NEW --for BINARY [STORE]",
	.description =
		"Improve a profile with what a store has seen, or carry it over to a new build, and print what changed.\v"
		"No threshold is raised to hide an incident that was not accepted. Names, thresholds and \"muted\" that were set by hand stay.",
	.options = { options, check_options },
	.operands = { .only = &chosen.store_path,
		      .if_several =
			      "name one store, and put commas between ids, as in --accept 3,7" },
	.run = run,
};
