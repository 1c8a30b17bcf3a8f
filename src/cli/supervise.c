// The command that the agent of an injected program runs. It is not for people, and is not listed.
#include "cli/command.h"
#include "cli/outlets.h"
#include "guard/enter/inject/coverage.h"
#include "guard/enter/inject/rewrite.h"
#include "guard/enter/run/supervisor.h"
#include "model/profile/file.h"
#include "model/store/writer.h"

#include <stdio.h>

static struct {
	pid_t pid;
	const char *store_path;
} chosen;

static void parse_pid(struct argp_state *state, char *word)
{
	chosen.pid = option_pid(state, "supervise", word);
	// Taken here, since a store's name may start with a dash.
	if (state->next == state->argc - 1)
		chosen.store_path = state->argv[state->next++];
}

static void check_options(struct argp_state *state)
{
	if (!chosen.store_path)
		argp_error(state, "only an injected program runs this, with its ID and a store");
}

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
static int run(void)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/exe", chosen.pid);
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = read_built_in_profile(path, &profile);
	if (err)
		return command_finish(err);

	sigset_t all; // The supervisor reads those that it wants from a descriptor.
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	AUTO_VEC sink_vec sinks = outlets_list_sinks(false);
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
	.usage = "PID STORE",
	.description = "Supervise an injected program. Its agent runs this, and nobody else need.",
	.options = { .check = check_options },
	.operands = { .parse = parse_pid },
	.parses_in_order = true,
	.run = run,
};
