#include "base/notice.h"
#include "base/relay.h"
#include "cli/command.h"
#include "cli/guarding.h"
#include "cli/option.h"
#include "guard/enter/run/supervisor.h"
#include "guard/revise/carry.h"

#include <errno.h>

enum { OPTION_EXEC = 256, OPTION_STRICT };

struct run_choices {
	struct guarding guarding;
	bool is_strict;
	char **command;
};

static const struct argp_option options[] = {
	{ "exec", OPTION_EXEC, 0, 0,
	  "Become the program, keeping this process ID, as service managers want" },
	{ "strict", OPTION_STRICT, 0, 0,
	  "If the program cannot be guarded, exit 125 rather than start it unguarded" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct run_choices *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->guarding;
		return 0;
	case OPTION_EXEC:
		chosen->guarding.supervisor.starter_becomes_program = true;
		return 0;
	case OPTION_STRICT:
		chosen->is_strict = true;
		return 0;
	case ARGP_KEY_ARG:
		chosen->command = option_take_rest(state);
		return 0;
	case ARGP_KEY_END:
		option_need_program(state, chosen->command);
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
	"If the program daemonises, this returns, and a supervisor stays until the program ends.",
	guarding_children,
};

static struct error *prepare(struct guarding *guarding, struct program *program)
{
	struct error *err = program_check(program);
	if (err)
		return err;
	guarding->supervisor.executable = program->path;
	if (!guarding->profile_path) {
		guarding_recall(guarding, program->image, program->argv + 1);
		return NULL;
	}
	struct build_paths where = { .executable = program->path };
	return carry_with_notice(guarding->supervisor.profile, &where)
		       ?: program_check_profile(program, guarding->supervisor.profile);
}

// An upgrade of the program must not keep a service down. With nothing to watch, we become it.
static struct error *start_unguarded(const struct run_choices *chosen,
				     const struct program *program, struct error *obstacle)
{
	if (chosen->is_strict)
		return obstacle;
	AUTO_FREE char *warning = xasprintf("warning: starting %s unguarded: %s", program->argv[0],
					    obstacle->message);
	notice_with_detail(warning, obstacle->hint);
	exec_become(program->path, program->argv, &program->signals);
}

static void tell_end_requested(void *supervisor)
{
	supervisor_tell_end_requested(supervisor);
}

static int run(int argc, char **argv)
{
	struct run_choices chosen = { 0 };
	command_parse(&run_command, argc, argv, &chosen);
	AUTO(guarding_free) struct guarding *guarding = &chosen.guarding;
	AUTO(program_free) struct program *program = NULL;
	AUTO_FD int signals = -1;
	struct command_ending ending = { EXIT_OWN_FAILURE };
	struct error *err = program_find(chosen.command, &program, &ending.failure_status);
	if (!err && guarding->profile_path)
		err = guarding_load(guarding);
	if (!err && (err = prepare(guarding, program)))
		err = start_unguarded(&chosen, program, err);
	if (!err)
		err = relay_open(&signals);
	if (err)
		return command_finish_as_program(err, &ending);

	struct supervisor supervisor;
	err = supervisor_start(&guarding->supervisor, &supervisor);
	if (err && err->code == ENOTSUP)
		err = start_unguarded(&chosen, program, err);
	if (err)
		return command_finish_as_program(err, &ending);
	if (guarding->supervisor.starter_becomes_program)
		program_exec(program, supervisor.setting);
	pid_t child;
	err = program_spawn(program, supervisor.setting, &child);
	if (!err) {
		program_leave_descriptors();
		ending.wait_status =
			relay_until_exit(signals, child, tell_end_requested, &supervisor);
		supervisor_tell_exited(&supervisor);
	}
	return command_finish_as_program(err, &ending);
}

const struct command run_command = {
	.name = "run",
	.summary = "Run a program under guard",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_OWN_FAILURE,
	.exits = EXITS_AS_PROGRAM,
	.run = run,
};
