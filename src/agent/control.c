// The agent's entry into a process that is already running.
#include "abi/control.h"

#include "agent/clock.h"
#include "agent/modules.h"
#include "agent/requests.h"
#include "agent/shared.h"
#include "agent/start.h"
#include "agent/supervisor.h"
#include "agent/tracer.h"
#include "agent/traffic.h"
#include "agent/units.h"

void arch_wait_return(void) __attribute__((visibility("hidden")));
ARCH_HOOK void control_end_wait(const struct adopted_wait *wait); // Called by that.

static void list_modules(void)
{
	start_prepare();
	modules_list_afresh();
}

static struct thread *thread_at(char *thread_pointer)
{
	return (struct thread *)(thread_pointer + arch_thread_offset(&thread));
}

static bool change_supervisor(int board_fd, int slots_fd)
{
	supervisor_forget(); // Its socket may well be in another network namespace.
	module_table.has_garbage |= agent.board != NULL; // The statistics in its slots.
	if (!shared_open(board_fd, slots_fd))
		return false;
	// A thread that sleeps in a wrapper since an earlier attach then finds that its wait starts
	// no unit, unless the new rules say so too.
	units_forget_rules();
	agent.is_untraced = false;
	clock_choose();
	return true;
}

static void retire(char *const *thread_pointers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		thread_at(thread_pointers[i])->tracer = NULL;
	tracer_mark_freeable();
	modules_retire();
	traffic_forget();
}

static void drop_pages(const struct code_range *ranges, size_t count)
{
	modules_drop_pages(ranges, count);
	traffic_forget();
}

static void free_retired(void)
{
	enum { MAPPINGS_FREED_AT_ONCE = 32 }; // A thread of the program's is held meanwhile.
	if (!modules_try_lock())
		return;
	for (int i = 0; i < MAPPINGS_FREED_AT_ONCE && module_table.has_garbage; i++)
		module_table.has_garbage =
			patcher_free_one() || tracer_free_one() || shared_free_one();
	modules_unlock();
}

static void join(char *const *thread_pointers, size_t count, long board_fd, long slots_fd)
{
	retire(thread_pointers, count);
	if (board_fd >= 0 && !change_supervisor((int)board_fd, (int)slots_fd))
		return;
	for (size_t i = 0; board_fd >= 0 && i < count; i++)
		*thread_at(thread_pointers[i]) = (struct thread){ .slot = &idle_slot };
	start_link_hooks();
	modules_place();
}

ARCH_HOOK void control_end_wait(const struct adopted_wait *wait)
{
	// It may have slept through a detach, and into an attach with other rules.
	if (!phase_has_guards(agent.phase) || wait->loop >= agent.board->rules.loop_count)
		return;
	if (agent.loops.rules[0].follows_requests) {
		requests_after_read(wait->fd);
		return;
	}
	agent.loops.has_started[wait->loop] = true;
	units_after_wait(wait->loop, wait->sp);
	thread.slot->request_fd = wait->fd;
}

__attribute__((section(CONTROL_SECTION), used)) static struct agent_control control = {
	.version = ABI_VERSION,
	.list_modules = list_modules,
	.retire = retire,
	.free_retired = free_retired,
	.join = join,
	.drop_pages = drop_pages,
	.wait_return = arch_wait_return,
	.modules = &module_table,
	.board = &agent.board,
	.phase = &agent.phase,
	.is_injected = &agent.is_injected,
	.originals = agent.originals,
	.loop_started = agent.loops.has_started,
};
