// Tells a signal that was sent to our whole process group from one that was sent to us alone.
// Their siginfo is the same, so we ask an idle process in the group, the listener, whether it got
// the signal too.
#pragma once
#include <sys/signalfd.h>

enum signal_scope {
	SCOPE_UNKNOWN, // There is no listener, or it does not answer.
	SCOPE_PROCESS,
	SCOPE_GROUP, // Or wider, such as a cgroup.
};

// Starts the listener unless there is one, or it cannot be done. Every signal must be blocked.
// It ends with this process. It is not our child, unless we are PID 1: then it is a child of
// another thread, which a wait with __WNOTHREAD does not see.
void signal_scope_start(void);
// Call it once for each signal, as soon as that has been read.
enum signal_scope signal_scope_of(const struct signalfd_siginfo *signal);
