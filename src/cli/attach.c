#include "guard/enter/attach/supervisor.h"

#include "base/file.h"
#include "cli/command.h"
#include "cli/guarding.h"
#include "guard/learn/cache.h"
#include "guard/revise/carry.h"

enum { MOST_ARGUMENT_BYTES = 64 << 20 };

static void parse_pid(struct argp_state *state, char *word)
{
	guarding.supervisor.attached = option_pid(state, "attach", word);
}

static const struct option_row options[] = {
	{ "trust-seccomp", 0, NULL,
	  "Attach even if the process has a seccomp filter that perfguard may not read",
	  .flag = &guarding.supervisor.trusts_seccomp },
	{ 0 },
};

static void recall_profile(const struct image *executable)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", guarding.supervisor.attached);
	AUTO_FREE char *words = NULL;
	size_t size = 0;
	error_free(file_read(path, MOST_ARGUMENT_BYTES, &words, &size));
	AUTO_VEC VEC(char *) arguments = { 0 };
	// A server that sets its title leaves one word, and empty ones after it.
	for (size_t at = 0; at < size; at += strlen(words + at) + 1)
		if (words[at] && (at || strchr(words, ' ')))
			vec_push(&arguments, words + at);
	vec_push(&arguments, NULL);
	guarding_recall(executable, arguments.items);
}

static struct error *load_profile(const struct image *executable)
{
	pid_t pid = guarding.supervisor.attached;
	struct error *err = guarding_load();
	if (err)
		return err;
	struct profile *profile = guarding.supervisor.profile;
	const struct profile_module *learned = &profile->modules.items[0];
	if (!module_id_equal(&learned->id, &executable->id) &&
	    !builds_share_name(learned->path, executable->path))
		return error_hint(
			error_new("the profile is of %s, but process %d runs %s", learned->path,
				  pid, executable->path),
			"Give the ID of the program itself, not of its launcher; or leave out -p.");
	AUTO_FREE char *root = xasprintf("/proc/%d/root", pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
	struct build_paths where = { root, link, .is_named_by_user = true };
	// An upgrade on disk does not matter to a process that still runs the profile's builds.
	return cache_find_changed(profile, pid) ? carry_with_notice(profile, &where) : NULL;
}

static int run(void)
{
	AUTO(image_free) struct image *executable = NULL;
	struct error *err = attach_identify(guarding.supervisor.attached, &executable);
	if (err)
		return command_finish(err);
	guarding.supervisor.executable = executable->path;
	if (!guarding.profile_path)
		recall_profile(executable);
	else if ((err = load_profile(executable)))
		return command_finish(err);
	return attach_and_guard(&guarding.supervisor) ? EXIT_SUCCESS : EXIT_ERROR;
}

const struct command attach_command = {
	.name = "attach",
	.summary = "Guard a process that is already running",
	.usage = "[-p PROFILE] PID",
	.description =
		"Guard a process that is already running, and its workers. With no profile, it first learns one from the program's own traffic.\v"
		"On Ctrl-C or SIGTERM it restores the program's code, and lets it go.",
	.options = { options, .next = &guarding_options },
	.operands = { .parse = parse_pid,
		      .if_none = "name the process to guard, by its ID",
		      .if_several = "name one process; its workers are found from there" },
	.exits = "Exits 0 when the program ends or is let go, and 2 on an error.",
	.run = run,
};
