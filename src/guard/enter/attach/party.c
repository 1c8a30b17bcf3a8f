#include "guard/enter/attach/party.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/inspect/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// A thread that gets no CPU cannot stop, and the others must not wait for it for long.
#define STOP_NS (8 * NS_PER_MS)
#define IMPATIENT_STOP_NS (100 * NS_PER_MS)
#define HUNT_NS (50 * NS_PER_MS)

enum haven {
	NO_HAVEN,
	HAVEN_CONDITION, // It may be an allocator's own thread, so it is the last choice.
	HAVEN_INPUT,
};

static enum haven haven_of(const struct target *target, const struct arch_system_call *call)
{
	switch (call->number) {
	case SYS_read:
	case SYS_readv: { // The loader and the allocator read files.
		AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", target->tid, (int)call->args[0]);
		struct stat status;
		return stat(path, &status) == 0 && !S_ISREG(status.st_mode) ? HAVEN_INPUT
									    : NO_HAVEN;
	}
	case SYS_recvfrom:
	case SYS_recvmsg:
		return transfer_can_be_cut(target, call) ? NO_HAVEN : HAVEN_INPUT;
	case SYS_recvmmsg:
	case SYS_accept:
	case SYS_accept4:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_uring_enter:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
	case SYS_wait4:
	case SYS_waitid:
		return HAVEN_INPUT;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_semop:
	case SYS_semtimedop:
	case SYS_flock:
		return HAVEN_CONDITION;
	case SYS_futex: // Locks use the plain wait.
		return (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ? HAVEN_CONDITION
									     : NO_HAVEN;
	default:
		return NO_HAVEN;
	}
}

// The result is a set, and the caller's.
static u32_vec list_members(const struct party *party)
{
	u32_vec members = { 0 };
	VEC_EACH(member, &party->members)
		if ((*member)->state != TRACEE_GONE)
			vec_push(&members, (*member)->tid);
	u32_vec_make_set(&members);
	return members;
}

// The kernel's io_uring workers run none of the program.
static void add_outsider(const struct party *party, pid_t tid, outsider_vec *outsiders)
{
	struct thread_snapshot glance;
	if (!thread_take_snapshot(party->target->pid, tid, &glance) ||
	    text_starts_with(glance.stat.name, "iou-"))
		return;
	struct outsider *outsider = vec_push(outsiders, { tid, .sp = glance.sp, .pc = glance.pc });
	outsider->state = glance.state == CAUSE_STOPPED ? 'T' : glance.stat.state;
	outsider->call.number = glance.has_registers ? glance.call : -1;
	memcpy(outsider->call.args, glance.arguments, sizeof(glance.arguments));
	outsider->sleep = timeout_observe(party->target, tid, &outsider->call);
}

// The threads that are not yet members.
static outsider_vec list_outsiders(const struct party *party)
{
	outsider_vec outsiders = { 0 };
	AUTO_VEC u32_vec members = list_members(party);
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", party->target->pid);
	VEC_EACH(tid, &threads)
		if (!u32_set_has(&members, *tid))
			add_outsider(party, (pid_t)*tid, &outsiders);
	return outsiders;
}

// Old frames linger in parts of the stack that were never written again. But a running handler has
// its own signal blocked, unless it asked not to; so given the thread's mask, fewer are taken.
static void add_interruptions(const struct target *target, uint64_t sp, const uint64_t *signal_mask,
			      u64_vec *positions)
{
	static uint64_t words[8192];
	ssize_t size = pread(target->memory, words, sizeof(words), (off_t)(sp / 8 * 8));
	for (size_t i = 0, count = MAX(size, 0) / sizeof(*words); i < count; i++) {
		struct arch_interruption frame;
		if (arch_is_signal_frame(words + i, count - i, &target->gadgets, &frame) &&
		    (!signal_mask || frame.signal_mask != *signal_mask))
			vec_push(positions, frame.pc);
	}
}

void party_survey(struct party *party)
{
	if (party->surveyed.count)
		return;
	party->surveyed = list_outsiders(party);
	vec_sort(&party->surveyed, compare_u64);
	VEC_EACH(outsider, &party->surveyed) {
		AUTO_VEC u64_vec positions = { 0 };
		if (outsider->sp)
			add_interruptions(party->target, outsider->sp, NULL, &positions);
		outsider->is_in_no_handler = outsider->sp && !positions.count;
	}
}

static struct error *summon(struct party *party, const struct outsider *outsider)
{
	pid_t tid = (pid_t)outsider->tid;
	AUTO_FREE struct tracee *tracee = xcalloc(1, sizeof(*tracee));
	int code = tracee_seize(party->target, tid, tracee);
	if (code && !proc_is_alive(party->target->pid, tid))
		return NULL;
	if (code) {
		// One that is on its way out is refused too, and so is one that is briefly sampled.
		struct error *err = target_refusal(party->target->pid, code);
		if (err->code == EPERM && !party->is_impatient)
			err->code = EAGAIN;
		return err;
	}
	tracee->sleep = outsider->sleep;
	timeout_confirm(party->target, tid, &tracee->sleep);
	party->stopped_ns = party->stopped_ns ?: clock_now_ns();
	tracee_interrupt(tracee);
	vec_push(&party->members, take(&tracee));
	return NULL;
}

// A set-ID program would not get its privileges if we were still tracing as it started.
static bool is_about_to_exec(const struct tracee *tracee)
{
	long number = arch_system_call_of(&tracee->user).number;
	return tracee->state == TRACEE_ENTERING && (number == SYS_execve || number == SYS_execveat);
}

// A call that is just starting is cut off by the release itself, so it is seen out here, where it
// can be resumed.
static bool has_settled(struct tracee *tracee)
{
	if (tracee_poll(tracee) && tracee->state == TRACEE_ENTERING && !is_about_to_exec(tracee)) {
		tracee_interrupt(tracee);
		tracee_step(tracee);
	}
	return tracee->state != TRACEE_RUNNING;
}

static bool settle(struct party *party, int64_t deadline_ns)
{
	for (;;) {
		bool are_stopped = true;
		VEC_EACH(member, &party->members)
			are_stopped &= (*member)->saved || has_settled(*member);
		if (are_stopped || !tracee_doze(deadline_ns))
			return are_stopped;
	}
}

static int64_t patience_ns(const struct party *party)
{
	return party->is_impatient ? IMPATIENT_STOP_NS : STOP_NS;
}

static bool is_in_haven(const struct party *party, const struct tracee *tracee)
{
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	if (party->needs_no_wait && party->is_impatient)
		return !tracee->held_signal && !transfer_can_be_cut(tracee->target, &call);
	return !tracee->held_signal && haven_of(tracee->target, &call) != NO_HAVEN;
}

// Lets a busy thread run on, from one system call to the next, until it comes to a wait.
static void hunt(struct party *party, struct tracee *tracee)
{
	int64_t deadline_ns = clock_now_ns() + HUNT_NS;
	while (tracee->state != TRACEE_GONE && tracee->state != TRACEE_SUSPENDED &&
	       !is_in_haven(party, tracee) && !is_about_to_exec(tracee)) {
		struct arch_system_call call = arch_system_call_of(&tracee->user);
		if (transfer_can_be_cut(tracee->target, &call) || clock_now_ns() > deadline_ns)
			break;
		tracee_step(tracee);
		bool has_stopped = tracee_await(tracee, deadline_ns);
		party->stopped_ns = clock_now_ns();
		if (!has_stopped) {
			tracee_interrupt(tracee);
			break;
		}
	}
	settle(party, clock_now_ns() + patience_ns(party));
}

enum fitness {
	UNFIT,
	FIT_BUSY_IN_VAIN, // A busy thread may never come to a wait.
	FIT_AT_CONDITION,
	FIT_BUSY,
	FIT_AT_INPUT,
};

static enum fitness fitness_of(const struct party *party, const struct outsider *outsider)
{
	if (outsider->state == 'R')
		return party->is_impatient ? FIT_BUSY_IN_VAIN : FIT_BUSY;
	enum haven haven = haven_of(party->target, &outsider->call);
	if (outsider->state != 'S' || haven == NO_HAVEN)
		return UNFIT;
	return haven == HAVEN_INPUT ? FIT_AT_INPUT : FIT_AT_CONDITION;
}

struct error *party_stop_one(struct party *party, struct tracee **out)
{
	AUTO_VEC outsider_vec outsiders = list_outsiders(party);
	const struct outsider *best = NULL;
	enum fitness best_fitness = UNFIT;
	// From another start each time, since the one that was tried last may be unfit.
	for (size_t i = 0, first = (size_t)getpid(); i < outsiders.count; i++) {
		const struct outsider *outsider = &outsiders.items[(first + i) % outsiders.count];
		enum fitness fitness = fitness_of(party, outsider);
		if (fitness > best_fitness) {
			best = outsider;
			best_fitness = fitness;
		}
	}
	struct error *err = best ? summon(party, best) : NULL;
	if (err)
		return err;
	struct tracee *tracee = party->members.count ? *vec_last(&party->members) : NULL;
	if (tracee && settle(party, clock_now_ns() + patience_ns(party)))
		hunt(party, tracee);
	if (!tracee || tracee->state != TRACEE_STOPPED || !is_in_haven(party, tracee))
		return target_later("none of its threads has come to a wait");
	*out = tracee;
	return NULL;
}

static struct error *stop_outsiders(struct party *party, const outsider_vec *outsiders,
				    int64_t wait_ns)
{
	VEC_EACH(outsider, outsiders)
		if (!party->cuts_transfers && transfer_can_be_cut(party->target, &outsider->call))
			return target_later(
				"a thread is in a transfer that a stop would cut short");
	AUTO_VEC u32_vec members = list_members(party);
	VEC_EACH(outsider, outsiders) {
		struct error *err =
			u32_set_has(&members, outsider->tid) ? NULL : summon(party, outsider);
		if (err)
			return err;
	}
	return settle(party, clock_now_ns() + wait_ns) ? NULL
						       : target_later("a thread does not stop");
}

struct error *party_stop_thread(struct party *party, pid_t tid)
{
	AUTO_VEC outsider_vec one = { 0 };
	add_outsider(party, tid, &one);
	return stop_outsiders(party, &one, IMPATIENT_STOP_NS);
}

struct error *party_stop_all(struct party *party)
{
	party_survey(party);
	struct error *err = stop_outsiders(party, &party->surveyed, patience_ns(party));
	while (!err) { // Until none has started another meanwhile.
		AUTO_VEC outsider_vec outsiders = list_outsiders(party);
		if (!outsiders.count)
			break;
		err = stop_outsiders(party, &outsiders, patience_ns(party));
	}
	return err;
}

// One that sleeps just where it did has the same callers, or at least has entered no handler.
static bool is_in_no_handler(const struct party *party, pid_t tid, struct arch_position at)
{
	size_t count = vec_count_up_to(&party->surveyed, tid);
	const struct outsider *seen = count ? &party->surveyed.items[count - 1] : NULL;
	return seen && seen->tid == (uint64_t)tid && seen->is_in_no_handler && seen->sp == at.sp &&
	       seen->pc == at.pc;
}

u64_vec party_positions(const struct party *party)
{
	u64_vec positions = { 0 };
	VEC_EACH(member, &party->members) {
		const struct tracee *tracee = *member;
		if (tracee->state == TRACEE_GONE)
			continue;
		struct arch_position at =
			arch_position_of(tracee->saved ? &tracee->saved->user : &tracee->user);
		vec_push(&positions, at.pc);
		if (is_in_no_handler(party, tracee->tid, at))
			continue;
		uint64_t mask = tracee_signal_mask(tracee);
		add_interruptions(party->target, at.sp, party->is_impatient ? &mask : NULL,
				  &positions);
	}
	u64_vec_make_set(&positions);
	return positions;
}

static void release_stopped(struct party *party)
{
	size_t kept = 0;
	VEC_EACH(member, &party->members) {
		struct tracee *tracee = *member;
		if (!tracee->saved && !has_settled(tracee)) {
			party->members.items[kept++] = tracee;
			continue;
		}
		struct transfer *transfer = transfer_resume(tracee);
		if (transfer) {
			vec_push(&party->transfers, transfer);
		} else {
			tracee_release(tracee);
			free(tracee);
		}
	}
	party->members.count = kept;
}

static void advance_transfers(struct party *party)
{
	size_t kept = 0;
	VEC_EACH(transfer, &party->transfers)
		if (!transfer_advance(*transfer))
			party->transfers.items[kept++] = *transfer;
	party->transfers.count = kept;
}

void party_release(struct party *party)
{
	release_stopped(party);
	int64_t pause_ns = party->stopped_ns ? clock_now_ns() - party->stopped_ns : 0;
	party->longest_pause_ns = MAX(party->longest_pause_ns, pause_ns);
	party->stopped_ns = 0;
	vec_free(&party->surveyed);
}

void party_free(struct party *party)
{
	vec_free(&party->members);
	vec_free(&party->transfers);
}

// A thread that has yet to stop may still have a call cut off by our request.
bool party_finish(struct party *party, int64_t deadline_ns)
{
	do {
		release_stopped(party);
		advance_transfers(party);
	} while ((party->members.count || party->transfers.count) && tracee_doze(deadline_ns));
	return !party->members.count && !party->transfers.count;
}
