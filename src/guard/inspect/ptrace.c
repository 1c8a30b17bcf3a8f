#include "guard/inspect/ptrace.h"

#include "base/clock.h"
#include "base/probe.h"
#include "base/proc.h"
#include "guard/tracee/transfer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define STOP_NS (100 * NS_PER_MS)
enum { REPLY_MS = 250, IDLE_MS = 500 };

struct request {
	pid_t pid, tid;
	struct slot *slot;
};

// The capture follows it in the same message.
struct reply {
	int code;
	bool is_last;
	int64_t cpu_ns; // Since the last reply.
};

// Tracing alone can interrupt a call, since an ignored signal is then delivered. So the handshake
// comes first, and holds the thread back from its next call until it has stopped.
static int stop(const struct request *request, const struct target *target, struct tracee *tracee)
{
	struct slot *slot = request->slot;
	slot->stop_pending = true;
	// A wait that bypasses libc starts its timeout afresh when it is resumed. If the thread is
	// running now, that wait has yet to begin, and the stop only delays it as a busy CPU might.
	struct proc_stat stat;
	if (slot->in_call || !proc_read_stat(request->pid, request->tid, &stat) ||
	    stat.state != 'R')
		return EBUSY;
	int code = tracee_seize(target, request->tid, tracee);
	// If we were slow, the thread has stopped waiting for us and cleared the flag.
	if (code || !slot->stop_pending) {
		tracee->state = TRACEE_GONE;
		return code ?: EBUSY;
	}
	tracee_interrupt(tracee);
	if (!tracee_await(tracee, clock_now_ns() + STOP_NS))
		return ETIMEDOUT;
	return tracee->state == TRACEE_GONE ? ESRCH : 0;
}

static void capture_stopped(const struct tracee *tracee, struct capture *capture)
{
	capture->tid = tracee->tid;
	capture->time_ns = clock_now_ns();
	capture->registers = arch_registers_from_ptrace(&tracee->user);
	capture->stack_size = proc_read_memory(tracee->tid, capture->registers.values[ARCH_REG_SP],
					       capture->stack, sizeof(capture->stack));
}

static bool may_have_cut_transfer(const struct tracee *tracee)
{
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	return tracee->state == TRACEE_STOPPED && call.result > 0 &&
	       transfer_can_be_cut(tracee->target, &call);
}

// For a thread that was slow to stop, or was caught in a write that no wrapper had marked. The
// write must still move the rest of its bytes, which takes as long as its peer likes.
static void finish_and_release(struct tracee *tracee, struct target *target)
{
	tracee_await(tracee, INT64_MAX);
	struct transfer *transfer = NULL;
	if (may_have_cut_transfer(tracee) && !error_discard(target_open(target->pid, target)))
		transfer = transfer_resume(xcopy(tracee, sizeof(*tracee)));
	if (!transfer)
		tracee_release(tracee);
	while (transfer && !transfer_advance(transfer))
		tracee_await_any(INT64_MAX);
}

// Returns whether another may follow.
static bool handle_request(int channel, const struct request *request)
{
	static struct capture capture;
	static int64_t reported_cpu_ns;
	struct target target = { request->pid, request->tid, .memory = -1 };
	struct tracee tracee = { .state = TRACEE_GONE };
	struct reply reply = { stop(request, &target, &tracee) };
	request->slot->stop_pending = false;
	if (!reply.code)
		capture_stopped(&tracee, &capture);
	bool is_unfinished = tracee.state == TRACEE_RUNNING || may_have_cut_transfer(&tracee);
	if (!is_unfinished)
		tracee_release(&tracee);
	reply.is_last = tracee_any_is_left();
	reply.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - reported_cpu_ns;
	reported_cpu_ns += reply.cpu_ns;
	struct iovec parts[] = { { &reply, sizeof(reply) }, { &capture, sizeof(capture) } };
	sendmsg(channel, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = reply.code ? 1 : 2 },
		MSG_NOSIGNAL | MSG_DONTWAIT);
	if (is_unfinished)
		finish_and_release(&tracee, &target);
	return !reply.is_last;
}

static _Noreturn void serve(int channel)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "ptrace-sampler");
	proc_close_descriptors(0, channel, -1);
	struct request request;
	while (poll(&(struct pollfd){ channel, POLLIN }, 1, IDLE_MS) == 1 &&
	       recv(channel, &request, sizeof(request), 0) == sizeof(request) &&
	       handle_request(channel, &request))
		continue;
	_exit(EXIT_SUCCESS);
}

static void retire_child(struct ptrace_sampler *sampler)
{
	if (sampler->child) {
		close(sampler->channel);
		vec_push(&sampler->former_children, sampler->child);
	}
	sampler->child = 0;
	vec_keep_if(child, &sampler->former_children, waitpid((pid_t)*child, NULL, WNOHANG) == 0);
}

// Returns 0 or an errno.
static int start_child(struct ptrace_sampler *sampler)
{
	retire_child(sampler);
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return errno;
	AUTO_FD int ours = ends[0], theirs = ends[1];
	pid_t child = fork();
	if (child == 0)
		serve(theirs);
	if (child < 0)
		return errno;
	sampler->child = child;
	sampler->channel = take_fd(&ours);
	return 0;
}

static bool send_request(const struct ptrace_sampler *sampler, const struct request *request)
{
	return sampler->child &&
	       send(sampler->channel, request, sizeof(*request), MSG_NOSIGNAL) > 0;
}

static bool is_held_by_former_child(const struct ptrace_sampler *sampler, pid_t tid)
{
	uint64_t tracer = proc_status_number(tid, "TracerPid", 10);
	VEC_EACH(child, &sampler->former_children)
		if (*child == tracer)
			return true;
	return false;
}

int ptrace_capture(struct ptrace_sampler *sampler, pid_t pid, pid_t tid, struct slot *slot,
		   struct capture *capture)
{
	if (slot->in_call ||
	    (sampler->former_children.count && is_held_by_former_child(sampler, tid)))
		return EBUSY;
	const struct request request = { pid, tid, slot };
	if (!send_request(sampler, &request)) {
		int code = start_child(sampler);
		if (code || !send_request(sampler, &request))
			return code ?: EBUSY;
	}
	struct reply reply;
	struct iovec parts[] = { { &reply, sizeof(reply) }, { capture, sizeof(*capture) } };
	if (poll(&(struct pollfd){ sampler->channel, POLLIN }, 1, REPLY_MS) != 1 ||
	    recvmsg(sampler->channel, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, 0) <=
		    0)
		reply = (struct reply){ ETIMEDOUT, .is_last = true };
	sampler->cpu_ns += reply.cpu_ns;
	if (reply.is_last)
		retire_child(sampler);
	return reply.code;
}

void ptrace_sampler_free(struct ptrace_sampler *sampler)
{
	retire_child(sampler);
	vec_free(&sampler->former_children);
}

// A filter that forbids ptrace fails the call before the kernel looks for the thread.
static int may_seize(void)
{
	return ptrace(PTRACE_SEIZE, INT32_MAX, NULL, NULL) < 0 && errno == ESRCH;
}

bool ptrace_probe(void)
{
	return probe_in_child(may_seize) > 0;
}
