// The functions of the C library that the agent wraps. It patches their entries rather than
// interpose their names, so that it also sees libc's calls to itself, such as stdio's reads.
#pragma once
#include "base/macros.h"

enum call_role {
	ROLE_INPUT,    // Takes a request from the descriptor in its first argument, and may block.
	ROLE_POLL,     // Waits for any of several descriptors.
	ROLE_WAIT,     // Waits for another thread, a signal or a message.
	ROLE_SLEEP,    // Waits for time to pass.
	ROLE_OPEN,     // Makes a channel whose input is a reply, not a request.
	ROLE_TRANSFER, // Would come back short if a debugger stopped it.
	ROLE_CONFINE,  // Changes what the agent may do, or what its memory costs.
	ROLE_EXIT,
	ROLE_LOADER,
};

#define LIBC_CALLS(X)                   \
	X(read, INPUT)                  \
	X(readv, INPUT)                 \
	X(recv, INPUT)                  \
	X(recvfrom, INPUT)              \
	X(recvmsg, INPUT)               \
	X(recvmmsg, INPUT)              \
	X(accept, INPUT)                \
	X(accept4, INPUT)               \
	X(poll, POLL)                   \
	X(ppoll, POLL)                  \
	X(select, POLL)                 \
	X(pselect, POLL)                \
	X(epoll_wait, POLL)             \
	X(epoll_pwait, POLL)            \
	X(epoll_pwait2, POLL)           \
	X(pthread_cond_wait, WAIT)      \
	X(pthread_cond_timedwait, WAIT) \
	X(pthread_cond_clockwait, WAIT) \
	X(sem_wait, WAIT)               \
	X(sem_timedwait, WAIT)          \
	X(sem_clockwait, WAIT)          \
	X(syscall, WAIT)                \
	X(sigsuspend, WAIT)             \
	X(sigtimedwait, WAIT)           \
	X(pause, WAIT)                  \
	X(msgrcv, WAIT)                 \
	X(mq_timedreceive, WAIT)        \
	X(clock_nanosleep, SLEEP)       \
	X(connect, OPEN)                \
	X(pipe, OPEN)                   \
	X(pipe2, OPEN)                  \
	X(socketpair, OPEN)             \
	X(write, TRANSFER)              \
	X(writev, TRANSFER)             \
	X(send, TRANSFER)               \
	X(sendto, TRANSFER)             \
	X(sendmsg, TRANSFER)            \
	X(sendmmsg, TRANSFER)           \
	X(sendfile, TRANSFER)           \
	X(splice, TRANSFER)             \
	X(getrandom, TRANSFER)          \
	X(mlockall, CONFINE)            \
	X(chroot, CONFINE)              \
	X(prctl, CONFINE)               \
	X(exit, EXIT)                   \
	X(__call_tls_dtors, EXIT)       \
	X(_dl_debug_state, LOADER)

enum libc_call {
#define X(name, role) CALL_##name,
	LIBC_CALLS(X)
#undef X
		CALL_COUNT
};

static inline enum call_role call_role(enum libc_call call)
{
#define X(name, role) ROLE_##role,
	static const uint8_t roles[] = { LIBC_CALLS(X) };
#undef X
	return roles[call];
}

static inline const char *call_name(enum libc_call call)
{
#define X(name, role) #name,
	static const char *const names[] = { LIBC_CALLS(X) };
#undef X
	return names[call];
}

static inline bool call_can_wait(enum libc_call call)
{
	return call_role(call) <= ROLE_SLEEP;
}

static inline uint64_t call_bit(enum libc_call call)
{
	return UINT64_C(1) << call;
}

// The calls that have wrappers whatever the profile. syscall(2) can install a seccomp filter.
static inline bool call_is_always_wrapped(enum libc_call call)
{
	return call_role(call) >= ROLE_CONFINE || call == CALL_pipe || call == CALL_pipe2 ||
	       call == CALL_syscall;
}

// Those that a guarded program needs wrapped: `idle_calls` is as in the rules.
static inline bool call_needs_wrapper(enum libc_call call, uint64_t idle_calls,
				      bool stops_by_ptrace)
{
	enum call_role role = call_role(call);
	return call_is_always_wrapped(call) || (idle_calls & call_bit(call)) ||
	       (stops_by_ptrace &&
		(role == ROLE_INPUT || role == ROLE_POLL || role == ROLE_TRANSFER));
}
