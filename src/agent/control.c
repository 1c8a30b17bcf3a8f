// The agent's entry into a process that is already running.
#include "abi/control.h"

#include "agent/clock.h"
#include "agent/modules.h"
#include "agent/shared.h"
#include "agent/start.h"
#include "agent/supervisor.h"
#include "agent/tracer.h"
#include "agent/units.h"

void arch_wait_return(void) __attribute__((visibility("hidden")));
ARCH_HOOK void control_end_wait(const struct adopted_wait *wait);

static void survey(void)
{
	start_prepare();
	modules_survey();
}

static struct thread *thread_at(char *thread_pointer)
{
	return (struct thread *)(thread_pointer + arch_thread_offset(&thread));
}

static bool change_supervisor(int board_fd, int slots_fd)
{
	supervisor_forget(); // Its socket may well be in another network namespace.
	module_table.has_garbage |= agent.board != NULL; // Its all_stats.
	if (!shared_open(board_fd, slots_fd))
		return false;
	// A thread that sleeps in a wrapper since an earlier attach then finds that its wait starts
	// no unit, unless the new rules say so too.
	units_forget_rules();
	agent.is_untraced = false;
	clock_choose();
	return true;
}

static void tidy(char *const *thread_pointers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		thread_at(thread_pointers[i])->tracer = NULL;
	tracer_disown_all();
	modules_tidy();
}

static void join(char *const *thread_pointers, size_t count, long board_fd, long slots_fd)
{
	tidy(thread_pointers, count);
	if (board_fd >= 0 && !change_supervisor((int)board_fd, (int)slots_fd))
		return;
	for (size_t i = 0; board_fd >= 0 && i < count; i++)
		*thread_at(thread_pointers[i]) = (struct thread){ .slot = &idle_slot };
	modules_place();
}

ARCH_HOOK void control_end_wait(const struct adopted_wait *wait)
{
	// It may have slept through a detach, and into an attach with other rules.
	if (!phase_has_guards(agent.phase) || wait->loop >= agent.board->rules.loop_count)
		return;
	agent.loop_started[wait->loop] = true;
	units_begin(wait->loop, wait->sp);
	thread.slot->request_fd = wait->fd;
}

__attribute__((section(CONTROL_SECTION), used)) static struct agent_control control = {
	.version = ABI_VERSION,
	.list_modules = survey,
	.retire = tidy,
	.free_retired = modules_collect,
	.join = join,
	.drop_pages = modules_shed,
	.wait_return = arch_wait_return,
	.modules = &module_table,
	.board = &agent.board,
	.phase = &agent.phase,
	.is_injected = &agent.is_injected,
	.originals = agent.originals,
	.loop_started = agent.loop_started,
};
