// The command that the agent of an injected program runs. It is not for people, and is not listed.
#include "cli/command.h"
#include "inject/coverage.h"
#include "inject/rewrite.h"
#include "profile/file.h"
#include "store/writer.h"
#include "watch/supervisor.h"

#include <limits.h>
#include <stdio.h>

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
	char *end = "";
	long pid = argc == 3 ? strtol(argv[1], &end, 10) : 0;
	if (pid < 1 || pid > INT_MAX || *end)
		return command_finish(
			error_new("only an injected program runs 'supervise PID STORE'"));
	AUTO_FREE char *path = xasprintf("/proc/%ld/exe", pid);
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = read_built_in_profile(path, &profile);
	if (err)
		return command_finish(err);

	sigset_t all; // The supervisor reads those that it wants from a descriptor.
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	const struct supervisor_options options = {
		.store_path = argv[2],
		.store_cap = (int64_t)DEFAULT_SIZE_CAP_MIB << 20,
		.names_peers = true,
		.starter_becomes_program = true,
		.injected = (pid_t)pid,
	};
	struct supervisor supervisor;
	if (!supervisor_start(&(struct program){ .path = path, .agent_fd = -1 }, profile, &options,
			      &supervisor))
		return EXIT_ERROR;
	fputs(supervisor.setting, stdout);
	return command_finish(NULL);
}

const struct command supervise_command = { "supervise", NULL, EXIT_ERROR, run };
