#include "base/notice.h"
#include "base/relay.h"
#include "cli/command.h"
#include "cli/guarding.h"
#include "guard/enter/run/supervisor.h"
#include "guard/revise/carry.h"

#include <errno.h>

static struct {
	bool is_strict;
	char **command;
} chosen;

static void check_options(struct argp_state *state)
{
	option_need_program(state, chosen.command);
}

static const struct option_row options[] = {
	{ "exec", 0, NULL, "Become the program, keeping this process ID, as service managers want",
	  .flag = &guarding.supervisor.starter_becomes_program },
	{ "strict", 0, NULL,
	  "If the program cannot be guarded, exit 125 rather than start it unguarded",
	  .flag = &chosen.is_strict },
	{ 0 },
};

static struct error *prepare(struct program *program)
{
	struct error *err = program_check(program);
	if (err)
		return err;
	guarding.supervisor.executable = program->path;
	if (!guarding.profile_path) {
		guarding_recall(program->image, program->argv + 1);
		return NULL;
	}
	struct build_paths where = { .executable = program->path };
	return carry_with_notice(guarding.supervisor.profile, &where)
		       ?: program_check_profile(program, guarding.supervisor.profile);
}

// An upgrade of the program must not keep a service down. With nothing to watch, we become it.
static struct error *start_unguarded(const struct program *program, struct error *obstacle)
{
	if (chosen.is_strict)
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

static int run(void)
{
	AUTO(program_free) struct program *program = NULL;
	AUTO_FD int signals = -1;
	struct command_ending ending = { EXIT_OWN_FAILURE };
	struct error *err = program_find(chosen.command, &program, &ending.failure_status);
	if (!err && guarding.profile_path)
		err = guarding_load();
	if (!err && (err = prepare(program)))
		err = start_unguarded(program, err);
	if (!err)
		err = relay_open(&signals);
	if (err)
		return command_finish_as_program(err, &ending);

	struct supervisor supervisor;
	err = supervisor_start(&guarding.supervisor, &supervisor);
	if (err && err->code == ENOTSUP)
		err = start_unguarded(program, err);
	if (err)
		return command_finish_as_program(err, &ending);
	if (guarding.supervisor.starter_becomes_program)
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
	.usage = "[-p PROFILE] -- PROGRAM [ARGUMENT...]",
	.description =
		"Run a program under guard, and report each request that is abnormally slow. With no profile, it first learns one from the program's own traffic.\v"
		"If the program daemonises, this returns, and a supervisor stays until the program ends.",
	.options = { options, check_options, &guarding_options },
	.operands = { .all = &chosen.command },
	.exits_as_program = true,
	.run = run,
};
