#include "attach/errand.h"

#include "attach/jumps.h"
#include "attach/loan.h"
#include "attach/sleepers.h"
#include "base/clock.h"
#include "base/proc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LINGER_NS (100 * NS_PER_MS)
enum { SPARE_THREADS = 256 };

static struct error *borrow(struct party *party, const struct errand_brief *brief,
			    size_t scratch_size, struct loan *out)
{
	const struct target *target = party->target;
	AUTO_FREE char *features = proc_status_text(target->tid, "x86_Thread_features");
	if (features && strstr(features, "shstk"))
		return error_hint(
			error_new(
				"process %d runs with a shadow stack, which perfguard's stubs would upset",
				target->pid),
			"Start it without glibc.cpu.hwcaps=SHSTK in GLIBC_TUNABLES.");
	struct tracee *tracee = NULL;
	struct error *err = party_stop_one(party, &tracee);
	if (!err)
		err = filter_check(target->pid, tracee->tid, &brief->needs);
	return err ?: loan_begin(tracee, scratch_size, out);
}

static struct error *load(struct party *party, const struct errand_brief *brief)
{
	const struct target *target = party->target;
	if (target->door.version)
		return NULL;
	// Opened anew, since the loader reads from wherever the last reader left off.
	AUTO_FREE char *own = xasprintf("/proc/self/fd/%d", brief->agent->fd);
	AUTO_FD int agent = open(own, O_RDONLY | O_CLOEXEC);
	const char *path = brief->agent->path;
	struct loan loan;
	struct error *err = borrow(party, brief, strlen(path) + 1, &loan);
	if (!err)
		err = loan_give(&loan, &agent, 1, &loan.lent_fd);
	if (err)
		return err;
	loan.lent_path = path;
	err = loan_call(&loan, target->dlopen,
			(uint64_t[4]){ loan_put(&loan, path, strlen(path) + 1), RTLD_NOW });
	loan_close(&loan, loan.lent_fd);
	return err;
}

static struct error *explain_unloaded(const struct target *target, const struct errand_brief *brief)
{
	return error_hint(
		error_new("process %d could not load %s", target->pid, brief->agent->path),
		"Its glibc must be as new as the one that perfguard was built for, and it must be allowed to run code from that folder.");
}

static bool has_joined(const struct target *target, const struct errand_brief *brief)
{
	return target_slots(&target->ranges) == brief->exchange->slots_inode;
}

// The agent changes its jumps too, as modules load and phases turn.
static struct error *stop_and_read(struct party *party, struct jumps **out)
{
	struct error *err = party_stop_all(party);
	if (err)
		return err;
	free(*out);
	*out = jumps_read(party->target);
	return !*out || (*out)->table.is_locked ? target_later("the agent is busy") : NULL;
}

// PHASE_TRACE if it cannot be read.
static enum phase read_phase(const struct target *target)
{
	uint32_t phase = PHASE_TRACE;
	target_read(target, (uintptr_t)target->door.phase, &phase, sizeof(phase));
	return phase;
}

static void write_phase(const struct target *target, uint32_t phase)
{
	target_write(target, (uintptr_t)target->door.phase, &phase, sizeof(phase));
}

static struct error *remove_jumps(struct party *party)
{
	const struct target *target = party->target;
	AUTO_FREE struct jumps *jumps = jumps_read(target);
	struct error *err = NULL;
	if (jumps && (jumps->table.is_locked || jumps_count_written(jumps)))
		err = stop_and_read(party, &jumps) ?: jumps_remove(jumps);
	if (!err)
		write_phase(target, PHASE_OFF);
	return err;
}

static struct error *clear(struct party *party, const struct errand_brief *brief)
{
	const struct target *target = party->target;
	if (!target->door.version)
		return explain_unloaded(target, brief);
	if (has_joined(target, brief))
		return NULL;
	pid_t other = target_supervisor(target);
	if (other)
		return error_hint(
			error_new("process %d is already watched, by perfguard's process %d",
				  target->pid, other),
			"End that one first, with SIGTERM.");
	bool is_injected = false;
	target_read(target, (uintptr_t)target->door.is_injected, &is_injected, sizeof(is_injected));
	if (is_injected)
		return error_hint(
			error_new("process %d has guards built in, whose supervisor has ended",
				  target->pid),
			"Restart it, for they cannot be given another.");
	return remove_jumps(party);
}

// A thread that libc did not start has no variables of ours.
static struct error *list_threads(const struct party *party, const struct errand_brief *brief,
				  u64_vec *pointers)
{
	VEC_EACH(member, &party->members) {
		const struct tracee *tracee = *member;
		if (tracee->state == TRACEE_GONE)
			continue;
		struct error *err = filter_check(party->target->pid, tracee->tid, &brief->needs);
		if (err)
			return err;
		uint64_t pointer = x86_position_of(&tracee->user).thread_pointer, self;
		if (target_read(party->target, pointer, &self, sizeof(self)) && self == pointer)
			vec_push(pointers, pointer);
	}
	return NULL;
}

static struct error *hand_over(struct loan *loan, const struct errand_brief *brief,
			       const u64_vec *pointers)
{
	const struct target *target = loan->tracee->target;
	int ours[2], theirs[2];
	if (!exchange_admit(brief->exchange, ours))
		return error_os(errno, "cannot open the shared memory");
	struct error *err = loan_give(loan, ours, LENGTH(ours), theirs);
	close(ours[0]);
	close(ours[1]);
	if (err)
		return err;
	uint64_t list = loan_put(loan, pointers->items, pointers->count * sizeof(uint64_t));
	if (list)
		return loan_call(loan, (uintptr_t)target->door.join,
				 (uint64_t[]){ theirs[0], theirs[1], list, pointers->count });
	loan_close(loan, theirs[0]);
	loan_close(loan, theirs[1]);
	return target_later("it is starting threads too quickly");
}

// Another attach may have joined since the last errand.
static struct error *check_still_clear(const struct target *target)
{
	if (read_phase(target) == PHASE_OFF)
		return NULL;
	return error_hint(
		error_new("process %d is already watched, by another perfguard", target->pid),
		"End that one first, with SIGTERM.");
}

static struct error *join(struct party *party, const struct errand_brief *brief)
{
	const struct target *target = party->target;
	if (has_joined(target, brief))
		return NULL;
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", target->pid);
	AUTO_FREE struct jumps *jumps = NULL;
	struct loan loan;
	size_t list_size = (threads.count + SPARE_THREADS) * sizeof(uint64_t);
	struct error *err = borrow(party, brief, list_size, &loan);
	if (!err)
		err = check_still_clear(target);
	if (!err)
		err = loan_call(&loan, (uintptr_t)target->door.survey, (uint64_t[4]){ 0 });
	if (!err)
		err = stop_and_read(party, &jumps);
	if (err)
		return err;
	AUTO_VEC u64_vec positions = party_positions(party), pointers = { 0 };
	if (jumps->table.loader_is_busy || jumps_are_in_use(jumps, &positions))
		return target_later("a thread is inside the agent or the loader");
	return list_threads(party, brief, &pointers) ?: hand_over(&loan, brief, &pointers);
}

static struct error *patch(struct party *party, const struct errand_brief *brief)
{
	const struct target *target = party->target;
	if (!has_joined(target, brief))
		return error_hint(error_new("process %d could not map perfguard's shared memory",
					    target->pid),
				  "Raise its limit on address space with prlimit.");
	AUTO_FREE struct jumps *jumps = jumps_read(target);
	if (jumps && !jumps->table.is_locked && !jumps_count_missing(jumps))
		return NULL;
	struct error *err = stop_and_read(party, &jumps);
	if (err)
		return err;
	AUTO_VEC u64_vec positions = party_positions(party);
	err = jumps_write(jumps, &positions);
	if (err)
		return err;
	bool started[MAX_LOOPS]; // Its start-up is long past.
	memset(started, true, sizeof(started));
	target_write(target, (uintptr_t)target->door.loop_started, started, sizeof(started));
	const struct board *board = brief->exchange->board;
	if (!phase_has_guards(board->phase))
		return NULL;
	// An agent that asked for its jumps has been idle since. From here it follows the board.
	if (read_phase(target) == PHASE_OFF)
		write_phase(target, PHASE_TIME);
	sleepers_adopt(party, jumps, &board->rules);
	return NULL;
}

static struct error *leave(struct party *party, const struct errand_brief *brief)
{
	party->cuts_transfers = brief->is_impatient;
	return has_joined(party->target, brief) ? remove_jumps(party) : NULL;
}

// Two attaches must not both find the process free. Only who may trace it can open this file.
static struct error *lock(const struct target *target)
{
	if (flock(target->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return target_later("another perfguard is entering or leaving it");
	return NULL;
}

// After this, an exec leaves us holding memory that reads as empty, so nothing more is done.
static struct error *open_target(pid_t pid, const struct errand_brief *brief, struct target *out)
{
	struct error *err = target_open(pid, brief->agent, out);
	if (target_kinship(pid, &brief->executable) != RUNS_OTHER)
		return err ?: lock(out);
	error_free(err);
	return error_os(ESRCH, "cannot attach to process %d", pid);
}

struct errand_result {
	bool has_failed, lingers;
	int code;
	char message[400], hint[400];
	int64_t pause_ns;
};

static _Noreturn void run_in_child(enum errand_kind errand, pid_t pid,
				   const struct errand_brief *brief, int output)
{
	static struct error *(*const steps[])(struct party *, const struct errand_brief *) = {
		[ERRAND_LOAD] = load,	[ERRAND_CLEAR] = clear, [ERRAND_JOIN] = join,
		[ERRAND_PATCH] = patch, [ERRAND_LEAVE] = leave,
	};
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "perfguard-trace");
	struct target target;
	struct party party = { &target, brief->is_impatient };
	struct error *err = open_target(pid, brief, &target) ?: steps[errand](&party, brief);
	struct errand_result result = { .has_failed = err, .pause_ns = party_release(&party) };
	if (err && !proc_is_alive(pid, target_live_thread(pid))) {
		error_free(err); // Whatever failed, that was why.
		err = target_refusal(pid, ESRCH);
	}
	if (err) {
		result.code = err->code;
		snprintf(result.message, sizeof(result.message), "%s", err->message);
		snprintf(result.hint, sizeof(result.hint), "%s", err->hint ?: "");
	}
	result.lingers = !party_finish(&party, clock_now_ns() + LINGER_NS);
	flock(target.memory, LOCK_UN);
	bool is_told = write(output, &result, sizeof(result)) == sizeof(result);
	// We may outlive the supervisor, and must not hold its output or its port.
	AUTO_VEC u32_vec fds = proc_list("/proc/self/fd");
	VEC_EACH(fd, &fds)
		if ((int)*fd != target.memory)
			close((int)*fd);
	party_finish(&party, INT64_MAX);
	_exit(!is_told);
}

struct error *errand_run(enum errand_kind errand, pid_t pid, const struct errand_brief *brief,
			 int64_t *pause_ns)
{
	*pause_ns = 0;
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os(errno, "cannot make a pipe");
	AUTO_FD int input = ends[0], output = ends[1];
	pid_t child = fork();
	if (child == 0)
		run_in_child(errand, pid, brief, output);
	if (child < 0)
		return error_os(errno, "cannot start a process to trace with");
	close_fd(&output);
	struct errand_result result = { 0 };
	bool has_answered =
		TEMP_FAILURE_RETRY(read(input, &result, sizeof(result))) == sizeof(result);
	if (!result.lingers)
		waitpid(child, NULL, 0);
	if (!has_answered)
		return error_hint(
			error_new("the process that was tracing process %d has been killed", pid),
			"Allow ptrace and pidfd_getfd in perfguard's own seccomp filter.");
	*pause_ns = result.pause_ns;
	if (!result.has_failed)
		return NULL;
	struct error *err = error_new("%s", result.message);
	err->code = result.code;
	return *result.hint ? error_hint(err, "%s", result.hint) : err;
}
