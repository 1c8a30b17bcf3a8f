// The agent's entry into a process, and into each child that it forks.
#include "agent/start.h"

#include "agent/modules.h"
#include "agent/supervisor.h"
#include "agent/tracer.h"
#include "agent/units.h"

#include <pthread.h>
#include <sys/prctl.h>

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
	modules_after_fork();
	tracer_after_fork();
	units_after_fork();
}

void start_following_forks(void)
{
	static bool is_following;
	if (!is_following)
		is_following = pthread_atfork(NULL, NULL, start_child) == 0;
}

static const char *find_setting(char **environment)
{
	static const char prefix[] = AGENT_VARIABLE "=";
	for (; environment && *environment; environment++)
		if (strncmp(*environment, prefix, sizeof(prefix) - 1) == 0)
			return *environment + sizeof(prefix) - 1;
	return NULL;
}

// Linked with -z initfirst, this runs before any other constructor can start a thread, so code is
// patched while nothing runs it. That is also before libc's own, which getenv would need.
__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
	const char *setting = find_setting(environment);
	if (!setting)
		return;
	struct module_id executable = modules_executable_id();
	if (!supervisor_join(setting, &executable))
		return;
	// A moved call pushes its return address by hand, which a shadow stack would punish.
	if (x86_has_shadow_stack()) {
		agent_count_trouble(TROUBLE_SHADOW_STACK);
		return;
	}
	admit_supervisor();
	start_following_forks();
	modules_start();
}
