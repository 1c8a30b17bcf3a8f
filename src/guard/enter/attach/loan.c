#include "guard/enter/attach/loan.h"

#include "base/clock.h"
#include "guard/link/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define PATIENCE_NS (5 * NS_PER_S)
enum {
	LOADER_STACK = 24 << 10,
	OWN_SCRATCH = 512,
};

static uint64_t errno_address(const struct loan *loan)
{
	return arch_position_of(&loan->tracee->saved->user).thread_pointer +
	       loan->tracee->target->errno_offset;
}

struct error *loan_begin(struct tracee *tracee, size_t scratch_size, struct loan *out)
{
	*out = (struct loan){ tracee, .scratch_size = scratch_size + OWN_SCRATCH };
	out->scratch = tracee_save_state(tracee, out->scratch_size, LOADER_STACK);
	if (out->scratch &&
	    target_read(tracee->target, errno_address(out), &out->saved_errno, sizeof(int)))
		return NULL;
	free(take(&tracee->saved));
	return target_later("the threads that wait have too little stack left");
}

uint64_t loan_put(struct loan *loan, const void *bytes, size_t size)
{
	uint64_t address = loan->scratch + loan->scratch_used;
	if (size > loan->scratch_size - loan->scratch_used ||
	    !target_write(loan->tracee->target, address, bytes, size))
		return 0;
	loan->scratch_used = MIN(loan->scratch_used + ROUND_UP(size, 8), loan->scratch_size);
	return address;
}

static void lend_file(const struct loan *loan)
{
	struct tracee *tracee = loan->tracee;
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	char path[PATH_MAX];
	size_t size = MIN(strlen(loan->lent_path) + 1, sizeof(path));
	if (call.number != SYS_openat || !target_read(tracee->target, call.args[1], path, size) ||
	    memcmp(path, loan->lent_path, size) != 0)
		return;
	arch_user_regs asked = tracee->user;
	arch_set_system_call(&tracee->user,
			     &(struct arch_system_call){
				     SYS_fcntl, { loan->lent_fd, F_DUPFD_CLOEXEC }, -ENOSYS });
	tracee_store_registers(tracee);
	tracee_step(tracee);
	if (!tracee_await(tracee, clock_now_ns() + PATIENCE_NS))
		return;
	// The caller counts on the kernel to have kept its arguments.
	call.result = arch_system_call_of(&tracee->user).result;
	arch_set_system_call(&asked, &call);
	tracee->user = asked;
	tracee_store_registers(tracee);
}

// The registers are set first: from then on, the frame restores the mask should we die.
static struct error *run_leg(struct loan *loan)
{
	struct tracee *tracee = loan->tracee;
	uint64_t all = UINT64_MAX;
	tracee_store_registers(tracee);
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all);
	int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	do {
		tracee_step(tracee);
		if (!tracee_await(tracee, deadline_ns))
			return error_new("a thread of process %d does not come back from the agent",
					 tracee->target->pid);
		if (tracee->state == TRACEE_GONE)
			return target_later("the thread has ended");
		if (tracee->state == TRACEE_ENTERING && loan->lent_path)
			lend_file(loan);
	} while (!tracee_call_has_returned(tracee));
	return NULL;
}

struct error *loan_call(struct loan *loan, uint64_t function, const uint64_t args[4])
{
	struct tracee *tracee = loan->tracee;
	// A system call's leg leaves the stack as it was, but a function's writes over the frame.
	tracee_write_frame(tracee, loan->scratch);
	arch_prepare_call(&tracee->user, tracee->frame, function, args);
	struct error *err = run_leg(loan);
	if (!err)
		target_write(tracee->target, errno_address(loan), &loan->saved_errno, sizeof(int));
	return err;
}

static struct error *make_system_call(struct loan *loan, const char *name,
				      struct arch_system_call call)
{
	struct tracee *tracee = loan->tracee;
	arch_prepare_system_call(&tracee->user, tracee->frame, &tracee->target->gadgets, &call);
	struct error *err = run_leg(loan);
	long result = arch_system_call_of(&tracee->user).result;
	if (err || result >= 0)
		return err;
	return error_hint(
		error_os((int)-result, "process %d could not call %s", tracee->target->pid, name),
		"Raise its limit on open files with prlimit, or allow the call in its seccomp filter.");
}

void loan_close(struct loan *loan, int theirs)
{
	if (tracee_call_has_returned(loan->tracee))
		error_free(make_system_call(loan, "close",
					    (struct arch_system_call){ SYS_close, { theirs } }));
}

static struct error *send_to(pid_t pid, int their_socket, const int *ours, size_t count)
{
	AUTO_FD int process = (int)syscall(SYS_pidfd_open, pid, 0);
	AUTO_FD int socket =
		process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, their_socket, 0);
	if (socket >= 0 && exchange_send_fds(socket, ours, count))
		return NULL;
	return error_hint(
		error_os(errno == ESRCH ? EINVAL : errno, "cannot pass a descriptor to process %d",
			 pid),
		"Attaching needs Linux 5.6, pidfd_getfd, and a process whose first thread still runs.");
}

static struct error *receive(struct loan *loan, int their_socket, size_t count, int *theirs)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} control = { 0 };
	struct iovec byte = { (void *)loan_put(loan, "", 1), 1 };
	struct msghdr message = { .msg_iov = (void *)loan_put(loan, &byte, sizeof(byte)),
				  .msg_iovlen = 1,
				  .msg_control = (void *)loan_put(loan, &control, sizeof(control)),
				  .msg_controllen = sizeof(control) };
	uint64_t address = loan_put(loan, &message, sizeof(message));
	struct error *err = make_system_call(
		loan, "recvmsg",
		(struct arch_system_call){
			SYS_recvmsg, { their_socket, address, MSG_CMSG_CLOEXEC | MSG_DONTWAIT } });
	if (err)
		return err;
	const struct target *target = loan->tracee->target;
	target_read(target, (uintptr_t)message.msg_control, &control, sizeof(control));
	memcpy(theirs, CMSG_DATA(&control.header), count * sizeof(int));
	if (control.header.cmsg_len == CMSG_LEN(count * sizeof(int)))
		return NULL;
	if (control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		loan_close(loan, theirs[0]);
	return error_hint(error_os(EMFILE, "process %d could not take a descriptor", target->pid),
			  "Raise its limit on open files with prlimit.");
}

// No name is needed this way, so namespaces and permissions do not matter.
struct error *loan_give(struct loan *loan, const int *ours, size_t count, int *theirs)
{
	const struct target *target = loan->tracee->target;
	int ends[2] = { -1, -1 };
	uint64_t address = loan_put(loan, ends, sizeof(ends));
	struct error *err = make_system_call(
		loan, "socketpair",
		(struct arch_system_call){
			SYS_socketpair, { AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, address } });
	if (err)
		return err;
	target_read(target, address, ends, sizeof(ends));
	err = send_to(target->pid, ends[0], ours, count) ?: receive(loan, ends[1], count, theirs);
	loan_close(loan, ends[0]);
	loan_close(loan, ends[1]);
	return err;
}
