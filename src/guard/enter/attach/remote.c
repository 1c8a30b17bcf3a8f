#include "guard/enter/attach/remote.h"

#include "base/clock.h"
#include "guard/link/shmem.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define TIMEOUT_NS (5 * NS_PER_S)
enum {
	LOADER_STACK = 24 << 10,
	OWN_SCRATCH = 512,
};

static uint64_t errno_address(const struct remote *remote)
{
	return arch_position_of(&remote->tracee->saved->user).thread_pointer +
	       remote->tracee->target->errno_offset;
}

struct error *remote_begin(struct tracee *tracee, size_t scratch_size, struct remote *out)
{
	*out = (struct remote){ tracee, .scratch_size = scratch_size + OWN_SCRATCH };
	out->scratch = tracee_save_state(tracee, out->scratch_size, LOADER_STACK);
	if (out->scratch &&
	    target_read(tracee->target, errno_address(out), &out->saved_errno, sizeof(int)))
		return NULL;
	free(take(&tracee->saved));
	return target_try_later("the threads that wait have too little stack left");
}

uint64_t remote_put(struct remote *remote, const void *bytes, size_t size)
{
	uint64_t address = remote->scratch + remote->scratch_used;
	if (size > remote->scratch_size - remote->scratch_used ||
	    !target_write(remote->tracee->target, address, bytes, size))
		return 0;
	remote->scratch_used = MIN(remote->scratch_used + ROUND_UP(size, 8), remote->scratch_size);
	return address;
}

static void redirect_open(const struct remote *remote)
{
	struct tracee *tracee = remote->tracee;
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	char path[PATH_MAX];
	size_t size = MIN(strlen(remote->redirect_path) + 1, sizeof(path));
	if (call.number != SYS_openat || !target_read(tracee->target, call.args[1], path, size) ||
	    memcmp(path, remote->redirect_path, size) != 0)
		return;
	arch_user_regs asked = tracee->user;
	arch_set_system_call(&tracee->user,
			     &(struct arch_system_call){ SYS_fcntl,
							 { remote->redirect_fd, F_DUPFD_CLOEXEC },
							 -ENOSYS });
	tracee_store_registers(tracee);
	tracee_step(tracee);
	if (!tracee_await(tracee, clock_now_ns() + TIMEOUT_NS))
		return;
	// The caller counts on the kernel to have kept its arguments.
	call.result = arch_system_call_of(&tracee->user).result;
	arch_set_system_call(&asked, &call);
	tracee->user = asked;
	tracee_store_registers(tracee);
}

// The registers are set first: from then on, the frame restores the mask should we die.
static struct error *run_leg(struct remote *remote)
{
	struct tracee *tracee = remote->tracee;
	uint64_t all = UINT64_MAX;
	tracee_store_registers(tracee);
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(all), &all);
	int64_t deadline_ns = clock_now_ns() + TIMEOUT_NS;
	do {
		tracee_step(tracee);
		if (!tracee_await(tracee, deadline_ns))
			return error_new("a thread of process %d does not come back from the agent",
					 tracee->target->pid);
		if (tracee->state == TRACEE_GONE)
			return target_try_later("the thread has ended");
		if (tracee->state == TRACEE_ENTERING && remote->redirect_path)
			redirect_open(remote);
	} while (!tracee_call_has_returned(tracee));
	return NULL;
}

struct error *remote_call(struct remote *remote, uint64_t function, const uint64_t args[4])
{
	struct tracee *tracee = remote->tracee;
	// A system call's leg leaves the stack as it was, but a function's writes over the frame.
	tracee_write_frame(tracee, remote->scratch);
	arch_prepare_call(&tracee->user, tracee->frame, function, args);
	struct error *err = run_leg(remote);
	if (!err)
		target_write(tracee->target, errno_address(remote), &remote->saved_errno,
			     sizeof(int));
	return err;
}

static struct error *make_system_call(struct remote *remote, const char *name,
				      struct arch_system_call call)
{
	struct tracee *tracee = remote->tracee;
	arch_prepare_system_call(&tracee->user, tracee->frame, &tracee->target->gadgets, &call);
	struct error *err = run_leg(remote);
	long result = arch_system_call_of(&tracee->user).result;
	if (err || result >= 0)
		return err;
	return error_hint(
		error_os((int)-result, "process %d could not call %s", tracee->target->pid, name),
		"Raise its limit on open files with prlimit, or allow the call in its seccomp filter.");
}

void remote_close(struct remote *remote, int theirs)
{
	if (tracee_call_has_returned(remote->tracee))
		error_free(make_system_call(remote, "close",
					    (struct arch_system_call){ SYS_close, { theirs } }));
}

static struct error *send_to(pid_t pid, int their_socket, const int *ours, size_t count)
{
	AUTO_FD int process = (int)syscall(SYS_pidfd_open, pid, 0);
	AUTO_FD int socket =
		process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, their_socket, 0);
	if (socket >= 0 && shmem_send_fds(socket, ours, count))
		return NULL;
	return error_hint(
		error_os(errno == ESRCH ? EINVAL : errno, "cannot pass a descriptor to process %d",
			 pid),
		"Attaching needs Linux 5.6, pidfd_getfd, and a process whose first thread still runs.");
}

static struct error *receive(struct remote *remote, int their_socket, size_t count, int *theirs)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} control = { 0 };
	struct iovec byte = { (void *)remote_put(remote, "", 1), 1 };
	struct msghdr message = { .msg_iov = (void *)remote_put(remote, &byte, sizeof(byte)),
				  .msg_iovlen = 1,
				  .msg_control =
					  (void *)remote_put(remote, &control, sizeof(control)),
				  .msg_controllen = sizeof(control) };
	uint64_t address = remote_put(remote, &message, sizeof(message));
	struct error *err = make_system_call(
		remote, "recvmsg",
		(struct arch_system_call){
			SYS_recvmsg, { their_socket, address, MSG_CMSG_CLOEXEC | MSG_DONTWAIT } });
	if (err)
		return err;
	const struct target *target = remote->tracee->target;
	target_read(target, (uintptr_t)message.msg_control, &control, sizeof(control));
	memcpy(theirs, CMSG_DATA(&control.header), count * sizeof(int));
	if (control.header.cmsg_len == CMSG_LEN(count * sizeof(int)))
		return NULL;
	if (control.header.cmsg_len == CMSG_LEN(sizeof(int)))
		remote_close(remote, theirs[0]);
	return error_hint(error_os(EMFILE, "process %d could not take a descriptor", target->pid),
			  "Raise its limit on open files with prlimit.");
}

// No name is needed this way, so namespaces and permissions do not matter.
struct error *remote_send_fds(struct remote *remote, const int *ours, size_t count, int *theirs)
{
	const struct target *target = remote->tracee->target;
	int ends[2] = { -1, -1 };
	uint64_t address = remote_put(remote, ends, sizeof(ends));
	struct error *err = make_system_call(
		remote, "socketpair",
		(struct arch_system_call){
			SYS_socketpair, { AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, address } });
	if (err)
		return err;
	target_read(target, address, ends, sizeof(ends));
	err = send_to(target->pid, ends[0], ours, count) ?: receive(remote, ends[1], count, theirs);
	remote_close(remote, ends[0]);
	remote_close(remote, ends[1]);
	return err;
}
