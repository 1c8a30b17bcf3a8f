#include "base/relay.h"
#include "cli/command.h"
#include "profile/file.h"
#include "store/writer.h"
#include "watch/supervisor.h"

enum {
	OPTION_EXEC = 256,
	OPTION_NO_PEERS,
	OPTION_STORE_CAP,
};

struct options {
	const char *profile_path;
	struct supervisor_options supervisor;
	char **command;
};

static const struct argp_option options[] = {
	{ "profile", 'p', "PROFILE", 0, "The profile that 'perfguard learn' wrote" },
	{ "output", 'o', "STORE", 0, "Add incidents to this file (default: " DEFAULT_STORE ")" },
	{ "exec", OPTION_EXEC, 0, 0,
	  "Become the program, keeping this process ID, as service managers want" },
	{ "no-peers", OPTION_NO_PEERS, 0, 0, "Record no network addresses" },
	{ "store-cap", OPTION_STORE_CAP, "MIB", 0,
	  "Past this size, the oldest incidents make way (default: 256)" },
	{ "quiet", 'q', 0, 0, "Store incidents without announcing them" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	char *end;
	switch (key) {
	case 'p':
		chosen->profile_path = value;
		return 0;
	case 'o':
		chosen->supervisor.store_path = value;
		return 0;
	case 'q':
		chosen->supervisor.is_quiet = true;
		return 0;
	case OPTION_EXEC:
		chosen->supervisor.starter_becomes_program = true;
		return 0;
	case OPTION_NO_PEERS:
		chosen->supervisor.names_peers = false;
		return 0;
	case OPTION_STORE_CAP: {
		long mib = strtol(value, &end, 10);
		if (*end || mib < 1 || mib > 1 << 24)
			argp_error(state, "--store-cap takes a whole number of MiB, such as 64");
		chosen->supervisor.store_cap = mib << 20;
		return 0;
	}
	case ARGP_KEY_ARG:
		chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->command)
			argp_error(state, "name the program to run, after --");
		if (!chosen->profile_path)
			argp_error(
				state,
				"name a profile with -p; 'perfguard learn -o PROFILE -- PROGRAM' makes one");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"-p PROFILE -- PROGRAM [ARGUMENT...]",
	"Run a program under guard, and report each request that is abnormally slow.\v"
	"Exits as the program does. Its own failures are 125; and 126 or 127 if the program cannot start. "
	"If the program daemonises, this returns, and a supervisor stays until the program ends.",
};

static int fail(struct error *err, int status)
{
	error_print(err);
	return status;
}

static void tell_end_requested(void *supervisor)
{
	supervisor_tell_end_requested(supervisor);
}

static int run(int argc, char **argv)
{
	struct options chosen = { .supervisor = { DEFAULT_STORE,
						  (int64_t)DEFAULT_SIZE_CAP_MIB << 20,
						  .names_peers = true } };
	command_parse_in_order(&parser, argc, argv, &chosen);
	AUTO(program_free) struct program *program = NULL;
	AUTO(profile_free) struct profile *profile = NULL;
	AUTO_FD int signals = -1;
	int status = EXIT_OWN_FAILURE;
	struct error *err = program_find(chosen.command, &program, &status) ?: profile_load(chosen.profile_path, &profile)
		?: program_check_profile(program, profile) ?: relay_open(&signals);
	if (err)
		return fail(err, status);

	struct supervisor supervisor;
	if (!supervisor_start(program, profile, &chosen.supervisor, &supervisor))
		return EXIT_OWN_FAILURE;
	if (chosen.supervisor.starter_becomes_program)
		program_exec(program, supervisor.setting, supervisor.pid);
	pid_t child;
	err = program_spawn(program, supervisor.setting, supervisor.pid, &child);
	if (err)
		return fail(err, EXIT_OWN_FAILURE);
	program_leave_descriptors();
	status = relay_until_exit(signals, child, tell_end_requested, &supervisor);
	supervisor_tell_exited(&supervisor);
	return relay_exit_code(status);
}

const struct command run_command = { "run", "Run a program under guard", EXIT_OWN_FAILURE, run };
