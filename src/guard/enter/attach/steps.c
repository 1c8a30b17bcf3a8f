#include "guard/enter/attach/steps.h"

#include "base/clock.h"
#include "base/proc.h"
#include "guard/enter/attach/idle_waits.h"
#include "guard/enter/attach/jumps.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

#define WRITING_NS (4 * NS_PER_MS) // In one pause.
enum { SPARE_THREADS = 256 };

bool steps_has_joined(const struct target *target, const struct attach_config *config)
{
	return target_slots(&target->ranges) == config->shmem->slots_inode;
}

static bool has_joined(const struct step_state *state)
{
	return steps_has_joined(&state->target, state->config);
}

// PHASE_TRACE if it cannot be read.
static enum phase read_phase(const struct target *target)
{
	uint32_t phase = PHASE_TRACE;
	target_read(target, (uintptr_t)target->control.phase, &phase, sizeof(phase));
	return phase;
}

static void write_phase(const struct target *target, uint32_t phase)
{
	target_write(target, (uintptr_t)target->control.phase, &phase, sizeof(phase));
}

static struct error *borrow(struct step_state *state, size_t scratch_size)
{
	const struct target *target = &state->target;
	if (arch_thread_has_shadow_stack(target->tid))
		return error_hint(
			error_new(
				"process %d runs with a shadow stack, which perfguard's stubs would upset",
				target->pid),
			ARCH_SHADOW_STACK_ADVICE);
	struct tracee *tracee = NULL;
	struct error *err = threads_stop_one(&state->threads, &tracee);
	if (!err)
		err = filter_check(target->pid, tracee->tid, &state->config->needs);
	return err ?: remote_begin(tracee, scratch_size, &state->remote);
}

static struct error *call_agent(struct step_state *state, const void *function,
				const uint64_t args[4])
{
	return remote_call(&state->remote, (uintptr_t)function, args);
}

// For a function of the agent's that takes no lock of libc's.
static struct error *borrow_anywhere(struct step_state *state, size_t scratch_size)
{
	state->threads.needs_no_wait = true;
	struct error *err = borrow(state, scratch_size);
	state->threads.needs_no_wait = false;
	return err;
}

struct error *step_load(struct step_state *state)
{
	const struct target *target = &state->target;
	const struct attach_config *config = state->config;
	if (target->control.version)
		return NULL;
	// Opened anew, since the loader reads from wherever the last reader left off.
	AUTO_FREE char *own = xasprintf("/proc/self/fd/%d", config->agent->fd);
	AUTO_FD int agent = open(own, O_RDONLY | O_CLOEXEC);
	const char *path = config->agent->path;
	struct remote *remote = &state->remote;
	struct error *err = borrow(state, strlen(path) + 1);
	if (!err)
		err = remote_send_fds(remote, &agent, 1, &remote->redirect_fd);
	if (err)
		return err;
	remote->redirect_path = path;
	err = remote_call(remote, target->dlopen,
			  (uint64_t[4]){ remote_put(remote, path, strlen(path) + 1), RTLD_NOW });
	remote_close(remote, remote->redirect_fd);
	return err;
}

static struct error *stop_all(struct threads *threads, const struct jumps *jumps)
{
	struct error *err = threads_stop_all(threads);
	return err || jumps_are_current(jumps) ? err : target_try_later("the agent is busy");
}

static bool has_pages_to_drop(const struct jumps *jumps)
{
	VEC_EACH(patched, &jumps->modules)
		if (patched->module->stubs.code &&
		    patched->module->pages_dropped < patched->plan->page_count)
			return true;
	return false;
}

// Only the process itself can drop its pages. That needs no other thread to be stopped.
static struct error *drop_pages(struct step_state *state)
{
	const struct target *target = &state->target;
	AUTO_VEC VEC(struct code_range) ranges = { 0 };
	VEC_EACH(range, &target->ranges)
		if (range->is_file_code)
			vec_push(&ranges, { range->start, range->end });
	size_t size = ranges.count * sizeof(*ranges.items);
	struct error *err = borrow_anywhere(state, size);
	uint64_t list = err ? 0 : remote_put(&state->remote, ranges.items, size);
	if (list)
		err = call_agent(state, target->control.drop_pages,
				 (uint64_t[4]){ list, ranges.count });
	return err || !list ? err : error_os(EINPROGRESS, "there are more pages to give back");
}

static bool is_suspended(const struct target *target)
{
	struct proc_stat stat;
	return proc_read_stat(target->pid, target->tid, &stat) && stat.state == 'T';
}

// For work that the process can do without.
static bool is_worth_retrying(const struct threads *threads, const struct error *err)
{
	return err && (err->code == EINPROGRESS || (err->code == EAGAIN && !threads->is_overdue));
}

// If no thread can be borrowed, the code is still restored, but its pages stay private.
static struct error *unpatch(struct step_state *state)
{
	struct threads *threads = &state->threads;
	AUTO(jumps_free) struct jumps *jumps = NULL;
	struct error *err = jumps_read(threads->target, &jumps);
	if (!err && has_pages_to_drop(jumps) && !is_suspended(threads->target)) {
		err = drop_pages(state);
		if (is_worth_retrying(threads, err))
			return err;
		error_free(take(&err));
		threads_release(threads);
	}
	if (err)
		return err;
	jumps_list_changes(jumps, false);
	if (jumps->changes.count)
		err = stop_all(threads, jumps)
			      ?: jumps_make_changes(jumps, NULL, clock_now_ns() + WRITING_NS);
	if (!err)
		write_phase(threads->target, PHASE_OFF);
	return err;
}

static struct error *clear_own(struct step_state *state)
{
	const struct target *target = &state->target;
	AUTO(jumps_free) struct jumps *jumps = NULL;
	struct error *err = jumps_read(target, &jumps);
	if (err)
		return err;
	bool is_over = jumps_are_for_tracing(jumps) && state->config->phase != PHASE_TRACE;
	return is_over || read_phase(target) == PHASE_OFF ? unpatch(state) : NULL;
}

struct error *step_clear(struct step_state *state)
{
	const struct target *target = &state->target;
	if (!target->control.version)
		return error_hint(
			error_new("process %d could not load %s", target->pid,
				  state->config->agent->path),
			"It must be allowed to run code from that folder, and to map half a megabyte more.");
	if (has_joined(state))
		return clear_own(state);
	pid_t other = target_supervisor(target);
	if (other)
		return error_hint(
			error_new("process %d is already watched, by perfguard's process %d",
				  target->pid, other),
			"End that one first, with SIGTERM.");
	bool is_injected = false;
	target_read(target, (uintptr_t)target->control.is_injected, &is_injected,
		    sizeof(is_injected));
	if (is_injected)
		return error_hint(
			error_new("process %d has guards built in, whose supervisor has ended",
				  target->pid),
			"Restart it, for they cannot be given another.");
	return unpatch(state);
}

// Any thread may come to make the agent's calls. Each that has a filter is stopped alone.
struct error *step_check_filters(struct step_state *state)
{
	struct threads *threads = &state->threads;
	AUTO_VEC u32_vec tids = proc_list("/proc/%d/task", threads->target->pid);
	if (has_joined(state) || tids.count == 1) // The one that is borrowed is checked anyway.
		return NULL;
	VEC_EACH(tid, &tids) {
		if (!proc_status_number((pid_t)*tid, "Seccomp", 10))
			continue;
		struct error *err = threads_stop_thread(threads, (pid_t)*tid);
		if (!err && threads->seized.count)
			err = filter_check(threads->target->pid, (pid_t)*tid,
					   &state->config->needs);
		if (err)
			return err;
		threads_release(threads);
	}
	return NULL;
}

// A thread that libc did not start has no variables of ours.
static u64_vec list_thread_pointers(const struct threads *threads)
{
	u64_vec pointers = { 0 };
	VEC_EACH(tracee, &threads->seized) {
		uint64_t pointer = arch_position_of(&(*tracee)->user).thread_pointer;
		if ((*tracee)->state != TRACEE_GONE &&
		    arch_is_libc_thread(threads->target->memory, pointer))
			vec_push(&pointers, pointer);
	}
	return pointers;
}

static struct error *borrow_with_list(struct step_state *state)
{
	AUTO_VEC u32_vec tids = proc_list("/proc/%d/task", state->target.pid);
	return borrow(state, (tids.count + SPARE_THREADS) * sizeof(uint64_t));
}

// As the agent's `retire` needs. Gives the first two of its arguments.
static struct error *stop_outside_agent(struct step_state *state, uint64_t args[2])
{
	struct threads *threads = &state->threads;
	AUTO(jumps_free) struct jumps *jumps = NULL;
	struct error *err = jumps_read(threads->target, &jumps) ?: stop_all(threads, jumps);
	if (err)
		return err;
	AUTO_VEC u64_vec positions = threads_positions(threads),
			 pointers = list_thread_pointers(threads);
	if (jumps->table.loader_is_busy ||
	    jumps_are_in_use(jumps, &positions, state->config->shmem->board->uses_kernel_clock))
		return target_try_later("a thread is inside the agent or the loader");
	args[0] = remote_put(&state->remote, pointers.items, pointers.count * sizeof(uint64_t));
	args[1] = pointers.count;
	return args[0] ? NULL : target_try_later("it is starting threads too quickly");
}

static struct error *send_shared_memory(struct step_state *state, int theirs[2])
{
	int ours[2];
	if (!shmem_admit(state->config->shmem, ours))
		return error_os(errno, "cannot open the shared memory");
	struct error *err = remote_send_fds(&state->remote, ours, LENGTH(ours), theirs);
	close(ours[0]);
	close(ours[1]);
	return err;
}

struct error *step_join(struct step_state *state)
{
	const struct target *target = &state->target;
	bool is_member = has_joined(state);
	if (is_member && read_phase(target) != PHASE_OFF)
		return NULL;
	bool stops_all = target_board(target);
	if (stops_all)
		threads_scan(&state->threads);
	struct error *err = borrow_with_list(state);
	// Another attach may have joined since the last step.
	if (!err && read_phase(target) != PHASE_OFF)
		err = error_hint(error_new("process %d is already watched, by another perfguard",
					   target->pid),
				 "End that one first, with SIGTERM.");
	if (!err)
		err = call_agent(state, target->control.list_modules, (uint64_t[4]){ 0 });
	uint64_t list[2] = { 0 };
	if (!err && stops_all)
		err = stop_outside_agent(state, list);
	int fds[2] = { -1, -1 };
	if (!err && !is_member)
		err = send_shared_memory(state, fds);
	return err
		       ?: call_agent(state, target->control.join,
				     (uint64_t[]){ list[0], list[1], fds[0], fds[1] });
}

static struct error *free_retired(struct step_state *state)
{
	struct error *err = borrow_anywhere(state, 0)
				    ?: call_agent(state, state->target.control.free_retired,
						  (uint64_t[4]){ 0 });
	return err ?: error_os(EINPROGRESS, "there may be more memory to free");
}

static struct error *retire(struct step_state *state)
{
	const struct target *target = &state->target;
	AUTO(jumps_free) struct jumps *jumps = NULL;
	struct error *err = jumps_read(target, &jumps);
	if (!err && jumps->table.has_garbage)
		return free_retired(state);
	if (err || !jumps->table.has_traced ||
	    (jumps_are_for_tracing(jumps) && read_phase(target) != PHASE_OFF))
		return err;
	threads_scan(&state->threads);
	uint64_t args[4] = { 0 };
	err = borrow_with_list(state)
		?: stop_outside_agent(state, args)
		?: call_agent(state, target->control.retire, args);
	state->has_retired = !err;
	return err ?: error_os(EINPROGRESS, "there is memory to free");
}

struct error *step_retire(struct step_state *state)
{
	struct error *err =
		has_joined(state) && !state->config->only_members ? retire(state) : NULL;
	if (!is_worth_retrying(&state->threads, err))
		error_free(take(&err));
	return err;
}

// If a stub or a wait's wrapper were missing, the program would only seem guarded.
static struct error *check_effect(const struct jumps *jumps, uint64_t idle_calls)
{
	pid_t pid = jumps->target->pid;
	VEC_EACH(patched, &jumps->modules)
		if (patched->plan->phase == PHASE_GUARD && patched->plan->site_count &&
		    !patched->module->stubs.code)
			return error_hint(
				error_new("process %d could not map the stubs for its guards", pid),
				"Raise its limits on address space and locked memory with prlimit, and allow it executable memory.");
	if (!jumps->wrapped_calls ||
	    ((jumps->blocked_calls & idle_calls) && !(jumps->wrapped_calls & idle_calls)))
		return error_hint(
			error_new("none of the calls in which process %d waits can be patched",
				  pid),
			"Remove any other tool's hooks and uprobes from it; or, if it has run out of address space, raise that limit.");
	return NULL;
}

static void start_agent(const struct step_state *state, const struct jumps *jumps)
{
	const struct target *target = &state->target;
	const struct rules *rules = &state->config->shmem->board->rules;
	if (jumps_are_for_tracing(jumps)) {
		write_phase(target, PHASE_TRACE);
		return;
	}
	bool started[MAX_LOOPS]; // After an attach, its start-up is long past.
	for (size_t i = 0; i < LENGTH(started); i++)
		started[i] = !state->config->only_members || !rules->loops[i].starts_at_wait;
	target_write(target, (uintptr_t)target->control.loop_started, started, sizeof(started));
	write_phase(target, PHASE_TIME); // From here it follows the board.
}

struct error *step_patch(struct step_state *state)
{
	struct threads *threads = &state->threads;
	const struct target *target = threads->target;
	if (!has_joined(state))
		return error_hint(
			error_new("process %d could not map perfguard's shared memory",
				  target->pid),
			"Raise its limits on address space and locked memory with prlimit.");
	AUTO(jumps_free) struct jumps *jumps = NULL;
	struct error *err = jumps_read(target, &jumps);
	enum phase phase = read_phase(target);
	if (err || phase == PHASE_OFF)
		return err;
	const struct rules *rules = &state->config->shmem->board->rules;
	jumps_list_changes(jumps, true);
	// An agent that turned from tracing to guards by itself has adopted no wait.
	if (!jumps->changes.count && phase != PHASE_HELD && !state->has_retired)
		return NULL;
	err = check_effect(jumps, rules->idle_calls) ?: stop_all(threads, jumps);
	if (err || read_phase(target) != phase)
		return err ?: target_try_later("the agent is busy");
	AUTO_VEC u64_vec positions = threads_positions(threads);
	err = jumps_make_changes(jumps, &positions, clock_now_ns() + WRITING_NS);
	if (!err && phase == PHASE_HELD)
		start_agent(state, jumps);
	if (!err && !jumps_are_for_tracing(jumps))
		idle_waits_adopt(threads, jumps, rules);
	return err;
}

struct error *step_leave(struct step_state *state)
{
	state->threads.cuts_transfers = state->threads.is_overdue;
	return has_joined(state) ? unpatch(state) : NULL;
}
