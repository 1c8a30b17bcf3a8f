// The functions of glibc that the agent wraps, each with the system call that it makes or leads to.
// Their order means nothing. The agent patches their entries rather than interpose their names, so
// that it also sees libc's calls to itself, such as stdio's reads. The last two are OpenSSL's.
#pragma once
#include "abi/syscalls.h"

#define LIBC_CALLS(X)                       \
	X(read, read)                       \
	X(readv, readv)                     \
	X(recv, recvfrom)                   \
	X(recvfrom, recvfrom)               \
	X(recvmsg, recvmsg)                 \
	X(recvmmsg, recvmmsg)               \
	X(accept, accept)                   \
	X(accept4, accept4)                 \
	X(poll, poll)                       \
	X(ppoll, ppoll)                     \
	X(select, select)                   \
	X(pselect, pselect6)                \
	X(epoll_wait, epoll_wait)           \
	X(epoll_pwait, epoll_pwait)         \
	X(epoll_pwait2, epoll_pwait2)       \
	X(pthread_cond_wait, futex)         \
	X(pthread_cond_timedwait, futex)    \
	X(pthread_cond_clockwait, futex)    \
	X(sem_wait, futex)                  \
	X(sem_timedwait, futex)             \
	X(sem_clockwait, futex)             \
	X(syscall, any)                     \
	X(sigsuspend, rt_sigsuspend)        \
	X(sigtimedwait, rt_sigtimedwait)    \
	X(pause, pause)                     \
	X(msgrcv, msgrcv)                   \
	X(mq_timedreceive, mq_timedreceive) \
	X(clock_nanosleep, clock_nanosleep) \
	X(connect, connect)                 \
	X(pipe, pipe)                       \
	X(pipe2, pipe2)                     \
	X(socketpair, socketpair)           \
	X(write, write)                     \
	X(writev, writev)                   \
	X(send, sendto)                     \
	X(sendto, sendto)                   \
	X(sendmsg, sendmsg)                 \
	X(sendmmsg, sendmmsg)               \
	X(sendfile, sendfile)               \
	X(splice, splice)                   \
	X(getrandom, getrandom)             \
	X(close, close)                     \
	X(mlockall, mlockall)               \
	X(chroot, chroot)                   \
	X(prctl, prctl)                     \
	X(exit, exit_group)                 \
	X(__call_tls_dtors, exit)           \
	X(_dl_debug_state, none)            \
	X(SSL_read, decrypt)                \
	X(SSL_read_ex, decrypt)

enum libc_call {
#define X(name, made) CALL_##name,
	LIBC_CALLS(X)
#undef X
		CALL_COUNT
};

static inline const struct syscall_traits *call_traits(enum libc_call call)
{
#define X(name, made) SYSCALL_##made,
	static const uint8_t system_calls[] = { LIBC_CALLS(X) };
#undef X
	return syscall_traits(system_calls[call]);
}

static inline enum call_role call_role(enum libc_call call)
{
	return call_traits(call)->role;
}

static inline const char *call_name(enum libc_call call)
{
#define X(name, made) #name,
	static const char *const names[] = { LIBC_CALLS(X) };
#undef X
	return names[call];
}

// CALL_COUNT if no call has the name.
static inline enum libc_call call_by_name(const char *name)
{
	enum libc_call call = 0;
	while (call < CALL_COUNT && __builtin_strcmp(call_name(call), name) != 0)
		call++;
	return call;
}

static inline bool call_waits_for_fds(enum libc_call call)
{
	return call_role(call) == ROLE_INPUT || call_role(call) == ROLE_POLL;
}

static inline bool call_can_wait(enum libc_call call)
{
	return call_waits_for_fds(call) || call_role(call) == ROLE_WAIT ||
	       call_role(call) == ROLE_SLEEP;
}

static inline bool call_waits_for_condition(enum libc_call call)
{
	return call == CALL_pthread_cond_wait || call == CALL_pthread_cond_timedwait ||
	       call == CALL_pthread_cond_clockwait;
}

// It only tells us that a thread or process is ending, or that a module has loaded.
static inline bool call_is_notification(enum libc_call call)
{
	return call_role(call) == ROLE_EXIT || call_role(call) == ROLE_NONE;
}

static inline uint64_t call_bit(enum libc_call call)
{
	return UINT64_C(1) << call;
}

// It writes to the descriptor in its first argument.
static inline bool call_may_reply(enum libc_call call)
{
	return call_role(call) == ROLE_TRANSFER && call_traits(call)->fds == FDS_STREAM;
}

// Whether the two wait for the same thing if their first arguments are equal.
static inline bool calls_are_kin(enum libc_call a, enum libc_call b)
{
	enum call_fds fds = call_traits(a)->fds;
	if (fds != FDS_NONE)
		return call_waits_for_fds(a) && call_waits_for_fds(b) &&
		       fds == call_traits(b)->fds && fds != FDS_POLL && fds != FDS_SELECT;
	return call_traits(a) == syscall_traits(SYSCALL_futex) && call_traits(b) == call_traits(a);
}

// It may wait for a connection, or for one of several descriptors that its arguments name.
static inline bool call_may_await_clients(enum libc_call call)
{
	enum call_fds fds = call_traits(call)->fds;
	return fds == FDS_LISTENER || fds == FDS_POLL || fds == FDS_SELECT;
}
