#include "guard/enter/attach/supervisor.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/guarding.h"
#include "cli/option.h"
#include "guard/link/mapped.h"
#include "guard/revise/carry.h"

enum { OPTION_TRUST_SECCOMP = 256 };
enum { MOST_ARGUMENT_BYTES = 64 << 20 };

struct attach_choices {
	struct guarding guarding;
	bool trusts_seccomp;
};

static const struct argp_option options[] = {
	{ "trust-seccomp", OPTION_TRUST_SECCOMP, 0, 0,
	  "Attach even if the process has a seccomp filter that perfguard may not read" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct attach_choices *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->guarding;
		return 0;
	case OPTION_TRUST_SECCOMP:
		chosen->trusts_seccomp = true;
		return 0;
	case ARGP_KEY_ARG:
		if (state->arg_num)
			argp_error(state, "name one process; its workers are found from there");
		chosen->guarding.supervisor.attached = option_pid(state, "attach", value);
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name the process to guard, by its ID");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"[-p PROFILE] PID",
	"Guard a process that is already running, and its workers. With no profile, it first learns one from the program's own traffic.\v"
	"On Ctrl-C or SIGTERM it restores the program's code, and lets it go.",
	guarding_children,
};

static void recall_profile(struct guarding *guarding, const struct image *executable)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/cmdline", guarding->supervisor.attached);
	AUTO_FREE char *words = NULL;
	size_t size = 0;
	error_free(file_read(path, MOST_ARGUMENT_BYTES, &words, &size));
	AUTO_VEC VEC(char *) arguments = { 0 };
	// A server that sets its title leaves one word, and empty ones after it.
	for (size_t at = 0; at < size; at += strlen(words + at) + 1)
		if (words[at] && (at || strchr(words, ' ')))
			vec_push(&arguments, words + at);
	vec_push(&arguments, NULL);
	guarding_recall(guarding, executable->path, executable, arguments.items);
}

// An upgrade on disk does not matter to a process that still runs the profile's builds.
static bool is_current(const struct profile *profile, pid_t pid)
{
	VEC_EACH(module, &profile->modules) {
		AUTO(image_free)
		struct image *image = mapped_open_module(pid, module->path, &module->id);
		if (!image)
			return false;
	}
	return true;
}

static struct error *load_profile(struct guarding *guarding, const struct image *executable)
{
	pid_t pid = guarding->supervisor.attached;
	struct error *err = guarding_load(guarding);
	if (err)
		return err;
	const struct profile_module *learned = &guarding->profile->modules.items[0];
	if (!module_id_equal(&learned->id, &executable->id) &&
	    !builds_share_name(learned->path, executable->path))
		return error_hint(
			error_new("the profile is of %s, but process %d runs %s", learned->path,
				  pid, executable->path),
			"Give the ID of the program itself, not of its launcher; or leave out -p.");
	AUTO_FREE char *root = xasprintf("/proc/%d/root", pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
	struct build_paths where = { root, link, .is_named_by_user = true };
	return is_current(guarding->profile, pid) ? NULL
						  : carry_with_notice(guarding->profile, &where);
}

static int run(int argc, char **argv)
{
	struct attach_choices chosen = { 0 };
	command_parse(&attach_command, argc, argv, &chosen);
	AUTO(guarding_free) struct guarding *guarding = &chosen.guarding;
	AUTO(image_free) struct image *executable = NULL;
	struct error *err = attach_identify(guarding->supervisor.attached, &executable);
	if (!err && guarding->profile_path)
		err = load_profile(guarding, executable);
	else if (!err)
		recall_profile(guarding, executable);
	if (err)
		return command_finish(err);
	bool has_guarded = attach_and_guard(guarding->profile, executable->path,
					    &guarding->supervisor, chosen.trusts_seccomp);
	return has_guarded ? EXIT_SUCCESS : EXIT_ERROR;
}

const struct command attach_command = {
	.name = "attach",
	.summary = "Guard a process that is already running",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = "Exits 0 when the program ends or is let go, and 2 on an error.",
	.run = run,
};
