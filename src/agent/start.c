// The agent's entry into a process, and into each child that it forks.
#include "agent/start.h"

#include "agent/clock.h"
#include "agent/environment.h"
#include "agent/exec.h"
#include "agent/modules.h"
#include "agent/probe.h"
#include "agent/shared.h"
#include "agent/supervisor.h"
#include "agent/tracer.h"
#include "agent/units.h"
#include "agent/wrappers.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

struct agent agent;
struct slot idle_slot;
__thread struct thread thread = { .slot = &idle_slot };

static void admit_supervisor(void)
{
	if (agent.board && agent.board->ptracer)
		SYS(prctl, PR_SET_PTRACER, agent.board->ptracer);
}

static void start_child(void)
{
	admit_supervisor();
	shared_after_fork();
	tracer_after_fork();
	units_after_fork();
	modules_after_fork();
}

void start_prepare(void)
{
	static bool is_prepared;
	if (is_prepared)
		return;
	is_prepared = pthread_atfork(NULL, NULL, start_child) == 0;
	agent.thread_offset = arch_thread_offset(&thread);
	clock_find_vdso();
}

void start_link_hooks(void)
{
	struct plan_links *links = &module_table.links;
	links->hooks[HOOK_TRACE] = (uintptr_t)tracer_hook;
	links->hooks[HOOK_MARKER] = (uintptr_t)units_marker_hook;
	memcpy(links->hooks + HOOK_FIRST_WRAPPER, wrappers, sizeof(wrappers));
	links->slot_offset = arch_thread_offset(&thread.slot);
}

void start_joined(void)
{
	start_prepare();
	clock_choose();
	admit_supervisor();
}

static void start_guarding(bool is_live)
{
	// A moved call pushes its return address by hand, which faults on a shadow stack.
	if (arch_has_shadow_stack()) {
		agent_count_trouble(TROUBLE_SHADOW_STACK);
		return;
	}
	start_joined();
	start_link_hooks();
	modules_start(is_live);
}

// Linked with -z initfirst, this runs before any other constructor can start a thread, so code is
// patched while nothing runs it. That is also before libc's own, which sets environ. But an old
// libpthread takes that place, and we then come last.
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
	const char *setting = environment_read(environment);
	// Go does not start programs through libc, so it has to pass our entries on by itself.
	if (!setting || exec_find_obstacle("/proc/self/exe") == OBSTACLE_GO)
		return;
	bool is_live = environ && !probe_is_only_thread();
	struct module_id executable = modules_executable_id();
	enum admission admission = supervisor_join(setting, &executable);
	bool is_program = admission == ADMITTED && agent.board->phase != PHASE_TRACE;
	// A launcher whose execve cannot be patched must keep the entries too, to pass them on.
	if (admission == NO_SUPERVISOR || exec_hook(is_live) || is_program)
		environment_clean(environment);
	if (admission == ADMITTED)
		start_guarding(is_live);
}
