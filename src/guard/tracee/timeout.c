#include "guard/tracee/timeout.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "binary/elf/system.h"

#include <sched.h>
#include <sys/syscall.h>

enum { TIMEOUT_ARGUMENT = 3 };

static bool has_timeout(const struct arch_system_call *call)
{
	return (call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait) &&
	       (int)call->args[TIMEOUT_ARGUMENT] > 0;
}

// When the thread last ran, by the scheduler's clock for its CPU; or 0.
static double last_ran_ms(pid_t tid)
{
	char text[256] = "";
	file_read_into(text, sizeof(text), "/proc/%d/sched", tid);
	const char *field = strstr(text, "\nse.exec_start"),
		   *colon = field ? strchr(field, ':') : NULL;
	return colon ? strtod(colon + 1, NULL) : 0;
}

// Each CPU's clock leaves out the time that interrupts and the hypervisor took from it, so we go
// there to read it. That can only make a sleep seem shorter.
static double now_on_cpu_ms(int cpu)
{
	cpu_set_t usual, one;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	if (sched_getaffinity(0, sizeof(usual), &usual) < 0 ||
	    sched_setaffinity(0, sizeof(one), &one) < 0)
		return 0;
	double now_ms = last_ran_ms(gettid());
	sched_setaffinity(0, sizeof(usual), &usual);
	return now_ms;
}

static uint64_t count_turns(const struct target *target, pid_t tid)
{
	struct proc_schedule schedule = { 0 };
	proc_read_schedule(target->pid, tid, &schedule);
	return schedule.turns;
}

struct sleep_record timeout_observe(const struct target *target, pid_t tid,
				    const struct arch_system_call *call)
{
	struct sleep_record record = { .turns = has_timeout(call) ? count_turns(target, tid) : 0 };
	struct proc_stat stat;
	double then_ms = record.turns ? last_ran_ms(tid) : 0;
	if (then_ms > 0 && proc_read_stat(target->pid, tid, &stat) && stat.state == 'S') {
		double asleep_ms = now_on_cpu_ms(stat.cpu) - then_ms;
		if (asleep_ms > 0)
			record.since_ns = clock_now_ns() - (int64_t)(asleep_ms * NS_PER_MS);
	}
	return record;
}

void timeout_confirm(const struct target *target, pid_t tid, struct sleep_record *record)
{
	if (record->since_ns && count_turns(target, tid) != record->turns)
		record->since_ns = 0;
}

// libc has no further use for the argument, but other code may count on the kernel to keep it.
static bool is_in_libc(const struct target *target, uint64_t pc)
{
	const struct maps_entry *range = maps_find(&target->ranges, pc);
	return range && system_is_libc(range->path);
}

void timeout_deduct(const struct target *target, pid_t tid, const struct sleep_record *record,
		    arch_user_regs *user)
{
	// The scheduler's clock is not kept in step with the monotonic one.
	const double safe_share = 0.999;
	struct arch_system_call call = arch_system_call_of(user);
	if (!record->since_ns || !has_timeout(&call) ||
	    !is_in_libc(target, arch_position_of(user).pc) ||
	    count_turns(target, tid) != record->turns + 1)
		return;
	int64_t waited_ms =
		(int64_t)(safe_share * (double)(clock_now_ns() - record->since_ns) / NS_PER_MS);
	call.args[TIMEOUT_ARGUMENT] = MAX((int)call.args[TIMEOUT_ARGUMENT] - waited_ms, 0);
	arch_set_system_call(user, &call);
}
