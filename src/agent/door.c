// The agent's entry into a process that is already running.
#include "abi/door.h"

#include "agent/modules.h"
#include "agent/start.h"
#include "agent/supervisor.h"
#include "agent/tracer.h"
#include "agent/units.h"
#include "arch/x86_64/context.h"

static void survey(void)
{
	start_following_forks();
	modules_survey();
}

static void join(long board_fd, long slots_fd, char *const *thread_pointers, size_t count)
{
	intptr_t offset = x86_thread_offset(&thread);
	for (size_t i = 0; i < count; i++)
		*(struct thread *)(thread_pointers[i] + offset) =
			(struct thread){ .slot = &idle_slot };
	tracer_free_all();
	if (!supervisor_replace((int)board_fd, (int)slots_fd))
		return;
	// A thread that sleeps in a wrapper since an earlier attach then finds that its wait starts
	// no unit, unless the new rules say so too.
	const struct board *board = agent.board;
	struct slots slots = agent.slots;
	memset(&agent, 0, sizeof(agent));
	agent.board = board;
	agent.slots = slots;
	agent.thread_offset = offset;
	agent.is_attached = true;
	modules_join();
}

static void go_on_waiting(const struct adopted_wait *wait, void *context)
{
	int fd = (int)x86_first_argument(context);
	x86_complete_system_call(context, wait->number, wait->system_call);
	// It may have slept through a detach, and into an attach with other rules.
	if (!phase_has_guards(agent.phase) || wait->loop >= agent.board->rules.loop_count)
		return;
	units_begin(wait->loop, wait->sp);
	if (wait->is_input)
		thread.slot->request_fd = fd;
}

__attribute__((section(DOOR_SECTION), used)) static struct door door = {
	.version = ABI_VERSION,
	.survey = survey,
	.join = join,
	.go_on_waiting = go_on_waiting,
	.modules = &module_table,
	.board = &agent.board,
	.phase = &agent.phase,
	.is_injected = &agent.is_injected,
	.loop_started = agent.loop_started,
};
