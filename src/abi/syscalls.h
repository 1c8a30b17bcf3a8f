// The system calls that matter to guarding: what each does, and where its arguments say so. This
// holds for any CPU and C library. abi/calls.h lists glibc's functions that make them.
#pragma once
#include "base/macros.h"

enum call_role {
	ROLE_NONE,
	ROLE_INPUT,    // Takes a request from the descriptor in its first argument, and may block.
	ROLE_POLL,     // Waits for any of several descriptors.
	ROLE_WAIT,     // Waits for another thread, a signal or a message.
	ROLE_SLEEP,    // Waits for time to pass.
	ROLE_OPEN,     // Makes a channel whose input is a reply, not a request.
	ROLE_TRANSFER, // Would come back short if a debugger stopped it.
	ROLE_CLOSE,
	ROLE_DECRYPT, // OpenSSL's: gives the program what it has read.
	ROLE_CONFINE, // Changes what the agent may do, or what its memory costs.
	ROLE_EXIT,
};

// The descriptors that a call names.
enum call_fds {
	FDS_NONE,
	FDS_STREAM,   // One, in the first argument.
	FDS_LISTENER, // Likewise. Its input is a connection.
	FDS_POLL,     // An array of struct pollfd, and its length.
	FDS_SELECT,   // A limit, and the set to be read.
	FDS_EPOLL,    // A set that only the kernel can see.
	FDS_PIPE,     // It writes a new pair to its first argument.
	FDS_SOCKETS,  // It writes a new pair to its fourth.
};

// How a call can be told not to block.
enum call_timeout {
	TIMEOUT_NONE,
	TIMEOUT_FLAGS, // By MSG_DONTWAIT.
	TIMEOUT_MS,
	TIMEOUT_POINTER, // To a timespec or a timeval.
};

struct syscall_traits {
	uint8_t role, fds, timeout;
	uint8_t timeout_argument; // From 0.
};

#define SYSTEM_CALLS(X)                                                 \
	X(none, ROLE_NONE)                                              \
	X(read, ROLE_INPUT, FDS_STREAM)                                 \
	X(readv, ROLE_INPUT, FDS_STREAM)                                \
	X(recvfrom, ROLE_INPUT, FDS_STREAM, TIMEOUT_FLAGS, 3)           \
	X(recvmsg, ROLE_INPUT, FDS_STREAM, TIMEOUT_FLAGS, 2)            \
	X(recvmmsg, ROLE_INPUT, FDS_STREAM, TIMEOUT_FLAGS, 3)           \
	X(accept, ROLE_INPUT, FDS_LISTENER)                             \
	X(accept4, ROLE_INPUT, FDS_LISTENER)                            \
	X(poll, ROLE_POLL, FDS_POLL, TIMEOUT_MS, 2)                     \
	X(ppoll, ROLE_POLL, FDS_POLL, TIMEOUT_POINTER, 2)               \
	X(select, ROLE_POLL, FDS_SELECT, TIMEOUT_POINTER, 4)            \
	X(pselect6, ROLE_POLL, FDS_SELECT, TIMEOUT_POINTER, 4)          \
	X(epoll_wait, ROLE_POLL, FDS_EPOLL, TIMEOUT_MS, 3)              \
	X(epoll_pwait, ROLE_POLL, FDS_EPOLL, TIMEOUT_MS, 3)             \
	X(epoll_pwait2, ROLE_POLL, FDS_EPOLL, TIMEOUT_POINTER, 3)       \
	X(futex, ROLE_WAIT)                                             \
	X(rt_sigsuspend, ROLE_WAIT)                                     \
	X(rt_sigtimedwait, ROLE_WAIT)                                   \
	X(pause, ROLE_WAIT)                                             \
	X(msgrcv, ROLE_WAIT)                                            \
	X(mq_timedreceive, ROLE_WAIT)                                   \
	X(any, ROLE_WAIT) /* Its number is known only as it is made. */ \
	X(clock_nanosleep, ROLE_SLEEP)                                  \
	X(connect, ROLE_OPEN, FDS_STREAM)                               \
	X(pipe, ROLE_OPEN, FDS_PIPE)                                    \
	X(pipe2, ROLE_OPEN, FDS_PIPE)                                   \
	X(socketpair, ROLE_OPEN, FDS_SOCKETS)                           \
	X(write, ROLE_TRANSFER, FDS_STREAM)                             \
	X(writev, ROLE_TRANSFER, FDS_STREAM)                            \
	X(sendto, ROLE_TRANSFER, FDS_STREAM)                            \
	X(sendmsg, ROLE_TRANSFER, FDS_STREAM)                           \
	X(sendmmsg, ROLE_TRANSFER, FDS_STREAM)                          \
	X(sendfile, ROLE_TRANSFER, FDS_STREAM)                          \
	X(splice, ROLE_TRANSFER)                                        \
	X(getrandom, ROLE_TRANSFER)                                     \
	X(close, ROLE_CLOSE, FDS_STREAM)                                \
	X(decrypt, ROLE_DECRYPT)                                        \
	X(mlockall, ROLE_CONFINE)                                       \
	X(chroot, ROLE_CONFINE)                                         \
	X(prctl, ROLE_CONFINE)                                          \
	X(exit, ROLE_EXIT)                                              \
	X(exit_group, ROLE_EXIT)

enum system_call {
#define X(name, ...) SYSCALL_##name,
	SYSTEM_CALLS(X)
#undef X
};

static inline const struct syscall_traits *syscall_traits(enum system_call call)
{
#define X(name, ...) { __VA_ARGS__ },
	static const struct syscall_traits table[] = { SYSTEM_CALLS(X) };
#undef X
	return &table[call];
}
