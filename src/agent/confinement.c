#include "agent/confinement.h"

#include "agent/filters.h"
#include "agent/modules.h"
#include "agent/probe.h"
#include "agent/shared.h"
#include "agent/tracer.h"
#include "agent/units.h"

#include <sys/prctl.h>

static bool would_kill(const struct sock_fprog *filter, int number, uint64_t third_argument)
{
	return seccomp_is_fatal(filter->filter, filter->len, number,
				(uint64_t[6]){ [2] = third_argument });
}

static void stop_guarding(void)
{
	units_end();
	modules_stop();
	agent_count_trouble(TROUBLE_FILTER);
}

// Whatever the filter would forbid is done now, while it still can be.
static void before_filter(const struct sock_fprog *filter)
{
	if (!probe_is_readable(filter, sizeof(*filter)) ||
	    !probe_is_readable(filter->filter, filter->len * sizeof(*filter->filter)))
		return;
	if (would_kill(filter, SYS_mremap, 0) || would_kill(filter, SYS_munmap, 0))
		shared_map_all();
	units_claim_slot();
	if (agent.phase == PHASE_TRACE &&
	    would_kill(filter, SYS_mprotect, PROT_READ | PROT_WRITE | PROT_EXEC))
		stop_guarding();
	filters_add(filter);
}

// Strict mode also makes a read of the CPU's ticks fault.
static void before_strict_mode(void)
{
	stop_guarding();
	filters_forbid_all();
}

static void before_prctl(const long *args)
{
	if ((int)args[0] == PR_SET_SECCOMP && (int)args[1] == SECCOMP_MODE_FILTER)
		before_filter((const struct sock_fprog *)args[2]);
	else if ((int)args[0] == PR_SET_SECCOMP && (int)args[1] == SECCOMP_MODE_STRICT)
		before_strict_mode();
	else if ((int)args[0] == PR_SET_TSC && (int)args[1] == PR_TSC_SIGSEGV)
		stop_guarding();
}

static void before_seccomp(const long *args)
{
	if ((int)args[0] == SECCOMP_SET_MODE_FILTER)
		before_filter((const struct sock_fprog *)args[2]);
	else if ((int)args[0] == SECCOMP_SET_MODE_STRICT &&
		 !(int)args[1]) // With flags, it is a probe.
		before_strict_mode();
}

void confinement_before(const struct call *call)
{
	if (call->which == CALL_mlockall) {
		tracer_unmap_ring(call); // All that is mapped counts against the program's limit.
		shared_hold(true);
	} else if (call->which == CALL_chroot) {
		if (modules_try_lock()) {
			pages_read_map(); // /proc may be out of reach afterwards.
			modules_unlock();
		}
	} else if (call->which == CALL_prctl) {
		before_prctl(call->args);
	} else if (call->args[0] == SYS_prctl) {
		before_prctl(call->args + 1);
	} else {
		before_seccomp(call->args + 1);
	}
}

void confinement_after(const struct call *call)
{
	if (call->which == CALL_mlockall)
		shared_hold(false);
}
