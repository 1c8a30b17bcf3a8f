#include "agent/confinement.h"

#include "abi/seccomp.h"
#include "agent/modules.h"
#include "agent/probe.h"
#include "agent/shared.h"
#include "agent/tracer.h"
#include "agent/units.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

// Copies of the filters that any thread has asked for. Every thread heeds them all.
static struct sock_filter steps[BPF_MAXINSNS];
static struct sock_fprog filters[32];
static _Atomic size_t filter_count;
static _Atomic bool is_adding, forbids_all;

bool confinement_forbids(long number, const uint64_t args[6])
{
	for (size_t i = 0, count = filter_count; i < count; i++)
		if (seccomp_is_fatal(filters[i].filter, filters[i].len, (int)number, args))
			return true;
	return forbids_all;
}

bool confinement_allows_start(void)
{
	// Besides those that the loader makes anyway.
	static const short calls[] = { SYS_socket,  SYS_connect,  SYS_getsockopt,    SYS_poll,
				       SYS_recvmsg, SYS_sendto,	  SYS_mremap,	     SYS_munlock,
				       SYS_msync,   SYS_madvise,  SYS_mprotect,	     SYS_futex,
				       SYS_kill,    SYS_readlink, SYS_faccessat,     SYS_prctl,
				       SYS_getpid,  SYS_gettid,	  SYS_getuid,	     SYS_geteuid,
				       SYS_getgid,  SYS_getegid,  SYS_rt_sigprocmask };
	static const uint64_t args[6] = { AF_UNIX, 0, PROT_READ | PROT_WRITE | PROT_EXEC };
	for (size_t i = 0; i < LENGTH(calls); i++)
		if (confinement_forbids(calls[i], args))
			return false;
	return true;
}

static void keep_filter(const struct sock_fprog *filter)
{
	size_t size = filter->len * sizeof(*steps);
	struct sock_filter *room = steps;
	for (const struct sock_fprog *kept = filters; kept < filters + filter_count; kept++) {
		if (kept->len == filter->len && memcmp(kept->filter, filter->filter, size) == 0)
			return;
		room += kept->len;
	}
	if (filter_count == LENGTH(filters) || filter->len > steps + LENGTH(steps) - room) {
		forbids_all = true;
		return;
	}
	filters[filter_count] =
		(struct sock_fprog){ filter->len, memcpy(room, filter->filter, size) };
	filter_count++;
}

static bool would_punish(const struct sock_fprog *filter, int number, uint64_t third_argument)
{
	return seccomp_is_fatal(filter->filter, filter->len, number,
				(uint64_t[6]){ [2] = third_argument });
}

static void stop_guarding(void)
{
	units_end(NULL);
	modules_stop();
	agent_count_trouble(TROUBLE_FILTER);
}

// Whatever the filter would forbid is done now, while it still can be.
static void before_filter(const struct sock_fprog *filter)
{
	if (!probe_is_readable(filter, sizeof(*filter)) ||
	    !probe_is_readable(filter->filter, filter->len * sizeof(*steps)))
		return;
	if (would_punish(filter, SYS_mremap, 0) || would_punish(filter, SYS_munmap, 0))
		shared_map_all();
	units_claim_slot();
	if (agent.phase == PHASE_TRACE &&
	    would_punish(filter, SYS_mprotect, PROT_READ | PROT_WRITE | PROT_EXEC))
		stop_guarding();
	while (atomic_exchange(&is_adding, true))
		SYS(sched_yield);
	keep_filter(filter);
	is_adding = false;
}

// It also makes the time-stamp counter fault.
static void before_strict_mode(void)
{
	stop_guarding();
	forbids_all = true;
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
		modules_before_chroot();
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
