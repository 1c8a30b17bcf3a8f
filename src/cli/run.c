#include "base/relay.h"
#include "cli/command.h"
#include "cli/guarding.h"
#include "revise/carry.h"
#include "watch/supervisor.h"

enum { OPTION_EXEC = 256 };

struct options {
	struct guarding guarding;
	char **command;
};

static const struct argp_option options[] = {
	{ "exec", OPTION_EXEC, 0, 0,
	  "Become the program, keeping this process ID, as service managers want" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->guarding;
		return 0;
	case OPTION_EXEC:
		chosen->guarding.supervisor.starter_becomes_program = true;
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = command_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		if (!chosen->command)
			argp_error(state, "name the program to run, after --");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options,
	parse_option,
	"[-p PROFILE] -- PROGRAM [ARGUMENT...]",
	"Run a program under guard, and report each request that is abnormally slow. With no profile, it first learns one from the program's own traffic.\v"
	"Exits as the program does. Its own failures are 125; and 126 or 127 if the program cannot start. "
	"If the program daemonises, this returns, and a supervisor stays until the program ends.",
	guarding_children,
};

static struct error *find_profile(struct guarding *guarding, const struct program *program)
{
	if (!guarding->profile_path) {
		guarding_recall(guarding, program->path, program->image, program->argv + 1);
		return NULL;
	}
	return guarding_load(guarding) ?: carry_and_tell(guarding->profile, &(struct whereabouts){ .executable = program->path })
		       ?: program_check_profile(program, guarding->profile);
}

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
	struct options chosen = { 0 };
	command_parse_in_order(&parser, argc, argv, &chosen);
	AUTO(guarding_free) struct guarding *guarding = &chosen.guarding;
	AUTO(program_free) struct program *program = NULL;
	AUTO_FD int signals = -1;
	int status = EXIT_OWN_FAILURE;
	struct error *err = program_find(chosen.command, &program, &status) ?: find_profile(guarding, program) ?: relay_open(&signals);
	if (err)
		return fail(err, status);

	struct supervisor supervisor;
	if (!supervisor_start(program, guarding->profile, &guarding->supervisor, &supervisor))
		return EXIT_OWN_FAILURE;
	if (guarding->supervisor.starter_becomes_program)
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

const struct command run_command = {
	.name = "run",
	.summary = "Run a program under guard",
	.usage_status = EXIT_OWN_FAILURE,
	.run = run,
	.argp = &parser,
	.exits = EXITS_AS_PROGRAM,
};
