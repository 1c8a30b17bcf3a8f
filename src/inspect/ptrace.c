#include "inspect/ptrace.h"

#include "base/clock.h"
#include "base/probe.h"
#include "base/proc.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { PATIENCE_US = 100000 };

struct errand {
	pid_t tid;
	struct slot *slot;
	struct capture *capture;
};

static int capture_stopped(const struct errand *errand, bool is_group_stop)
{
	struct user_regs_struct user;
	struct capture *capture = errand->capture;
	if (ptrace(PTRACE_GETREGS, errand->tid, NULL, &user) < 0)
		return errno;
	// A signal that stopped it first may be one that it ignores, and would not have felt but
	// for us. What job control does to a call is not ours to undo.
	if (!is_group_stop && x86_restart_interrupted_call(&user))
		ptrace(PTRACE_SETREGS, errand->tid, NULL, &user);
	capture->tid = errand->tid;
	capture->time_ns = clock_now_ns();
	capture->registers = x86_registers_from_ptrace(&user);
	capture->stack_size = proc_read_memory(errand->tid, capture->registers.values[X86_REG_SP],
					       capture->stack, sizeof(capture->stack));
	return 0;
}

// When this process ends, however it does, the kernel lets the thread go.
static int run_errand(void *argument)
{
	const struct errand *errand = argument;
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	signal(SIGALRM, SIG_DFL);
	sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = PATIENCE_US }, NULL);
	// Merely to be traced disturbs a call, for an ignored signal is then delivered. So the
	// handshake comes first, and holds the thread back from its next call until it has stopped.
	struct slot *slot = errand->slot;
	slot->stop_pending = true;
	if (slot->in_call)
		return EBUSY;
	if (ptrace(PTRACE_SEIZE, errand->tid, NULL, NULL) < 0)
		return errno;
	// If we were slow, the thread has tired of waiting and withdrawn our claim.
	if (!slot->stop_pending || ptrace(PTRACE_INTERRUPT, errand->tid, NULL, NULL) < 0)
		return EBUSY;
	// To take the status would also take the thread's signal, and lose it if we died.
	siginfo_t stop;
	if (waitid(P_PID, errand->tid, &stop, WSTOPPED | WEXITED | __WALL | WNOWAIT) < 0 ||
	    stop.si_code != CLD_TRAPPED)
		return ESRCH;
	slot->stop_pending = false;
	// A stop with no event is a signal on its way, which must still arrive.
	bool has_event = stop.si_status >> 8;
	long number = stop.si_status & 0xff;
	int result = capture_stopped(errand, has_event && number != SIGTRAP);
	ptrace(PTRACE_DETACH, errand->tid, NULL, has_event ? 0 : number);
	return result;
}

// A child does the tracing, in our memory. So if we are stopped or killed at the wrong moment, the
// thread is not left stopped, or with a call that was never resumed.
int ptrace_capture(pid_t tid, struct slot *slot, struct capture *capture, int64_t *spent_ns)
{
	static _Alignas(16) char stack[32768];
	if (slot->in_call)
		return EBUSY;
	struct errand errand = { tid, slot, capture };
	pid_t child = clone(run_errand, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | CLONE_FS,
			    &errand);
	slot->stop_pending = false;
	int status;
	struct rusage usage;
	if (child < 0 || wait4(child, &status, __WALL, &usage) < 0)
		return errno;
	*spent_ns += (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * NS_PER_US;
	return WIFSIGNALED(status) ? ETIMEDOUT : WEXITSTATUS(status);
}

// A refusal would come before the search for the thread.
static int may_seize(void)
{
	return ptrace(PTRACE_SEIZE, INT32_MAX, NULL, NULL) < 0 && errno == ESRCH;
}

bool ptrace_probe(void)
{
	return probe_in_child(may_seize) > 0;
}
