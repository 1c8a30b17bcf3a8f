#include "agent/filters.h"

#include "agent/agent.h"

#include <sys/socket.h>

static struct sock_filter steps[BPF_MAXINSNS];
static struct sock_fprog filters[32];
static _Atomic size_t filter_count;
static _Atomic bool is_adding, forbids_all;

bool filters_forbid(long number, const uint64_t args[6])
{
	for (size_t i = 0, count = filter_count; i < count; i++)
		if (seccomp_is_fatal(filters[i].filter, filters[i].len, (int)number, args))
			return true;
	return forbids_all;
}

bool filters_allow_start(void)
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
		if (filters_forbid(calls[i], args))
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

void filters_add(const struct sock_fprog *filter)
{
	while (atomic_exchange(&is_adding, true))
		SYS(sched_yield);
	keep_filter(filter);
	is_adding = false;
}

void filters_forbid_all(void)
{
	forbids_all = true;
}
