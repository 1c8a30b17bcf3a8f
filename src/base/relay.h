// Stands in for a child: passes signals on to it, stops when it stops, and exits as it does.
#pragma once
#include "base/error.h"
#include "base/signal_scope.h"

struct relay_signal {
	struct signalfd_siginfo info;
	enum signal_scope scope;
	bool is_from_within; // We sent it, or a descendant did.
};

// Blocks every signal, and gives a descriptor to read them from.
MUST_CHECK struct error *relay_open(int *fd);
// Like exec_fork, for the child that we stand in for. It comes after relay_open.
pid_t relay_fork(void);
// Returns false if no signal is waiting. What the child sent to its parent goes on to ours, so read
// them all once more after it has ended.
bool relay_read(int fd, struct relay_signal *signal);
// Passes a signal on, with its value if it has one, unless that process has had it or should not.
void relay_pass_on(pid_t pid, const struct relay_signal *signal);
// Acts on a status from waitpid with WUNTRACED. Returns true if the child has ended.
bool relay_follow_status(int status);
// Whether the signal is one by which programs are told to end.
bool relay_asks_to_end(const struct relay_signal *signal);
// Relays until the child ends, and returns its status. Calls `on_end_request` as that comes.
int relay_until_exit(int fd, pid_t child, void (*on_end_request)(void *), void *context);
// Returns the exit code to use, unless the same signal as killed the child kills us.
int relay_exit_code(int status);
