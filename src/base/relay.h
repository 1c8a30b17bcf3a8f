// Stands in for a child: passes signals on to it, stops when it stops, and exits as it does.
#pragma once
#include "base/error.h"

#include <sys/signalfd.h>

// Blocks every signal, and gives a descriptor to read them from.
MUST_CHECK struct error *relay_open(int *fd);
bool relay_read(int fd, struct signalfd_siginfo *signal);
// Passes a signal on, with its value if it has one.
void relay_send(pid_t pid, const struct signalfd_siginfo *signal);
// Whether a process in our own group would miss this signal unless we passed it on.
bool relay_is_only_ours(const struct signalfd_siginfo *signal);
// Acts on a status from waitpid with WUNTRACED. Returns true if the child has ended.
bool relay_follow_status(int status);
// Whether the signal is one by which programs are told to end.
bool relay_asks_to_end(const struct signalfd_siginfo *signal);
// Relays until the child ends, and returns its status. Calls `on_end_request` as that comes.
int relay_until_exit(int fd, pid_t child, void (*on_end_request)(void *), void *context);
// Returns the exit code to use, unless the same signal as killed the child kills us.
int relay_exit_code(int status);
