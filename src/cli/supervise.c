// The command that the agent of an injected program runs. It is not for people, and is not listed.
#include "cli/command.h"
#include "cli/option.h"
#include "cli/outlets.h"
#include "guard/enter/inject/coverage.h"
#include "guard/enter/inject/rewrite.h"
#include "guard/enter/run/supervisor.h"
#include "model/profile/file.h"
#include "model/store/writer.h"

#include <stdio.h>

struct supervise_choices {
	pid_t pid;
	const char *store_path;
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct supervise_choices *chosen = state->input;
	switch (key) {
	case ARGP_KEY_ARG:
		chosen->pid = option_pid(state, "supervise", value);
		// Taken here, since a store's name may start with a dash.
		if (state->next == state->argc - 1)
			chosen->store_path = state->argv[state->next++];
		return 0;
	case ARGP_KEY_END:
		if (!chosen->store_path)
			argp_error(state,
				   "only an injected program runs this, with its ID and a store");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	NULL,
	parse_option,
	"PID STORE",
	"Supervise an injected program. Its agent runs this, and nobody else need.",
};

static struct error *read_built_in_profile(const char *path, struct profile **out)
{
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(path, &image);
	if (err)
		return err;
	const struct injection *injection = rewrite_find_injection(image);
	if (!injection)
		return error_new("%s has no guards built in", path);
	err = profile_parse((const char *)(injection + 1), injection->profile_size, out);
	if (!err)
		coverage_drop_hidden_loops(*out);
	return err;
}

// Prints the value of AGENT_VARIABLE once the supervisor is ready.
static int run(int argc, char **argv)
{
	struct supervise_choices chosen = { 0 };
	command_parse(&supervise_command, argc, argv, &chosen);
	AUTO_FREE char *path = xasprintf("/proc/%d/exe", chosen.pid);
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = read_built_in_profile(path, &profile);
	if (err)
		return command_finish(err);

	sigset_t all; // The supervisor reads those that it wants from a descriptor.
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	struct outlets outlets = { 0 };
	AUTO_VEC sink_vec sinks = outlets_list_sinks(&outlets, false);
	const struct supervisor_options options = {
		.executable = path,
		.profile = profile,
		.store_path = chosen.store_path,
		.store_cap = (int64_t)DEFAULT_SIZE_CAP_MIB << 20,
		.names_peers = true,
		.sinks = sinks,
		.starter_becomes_program = true,
		.injected = chosen.pid,
	};
	struct supervisor supervisor;
	err = supervisor_start(&options, &supervisor);
	if (err)
		return command_finish(err);
	fputs(supervisor.setting, stdout);
	return command_finish(NULL);
}

const struct command supervise_command = {
	.name = "supervise",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
