// Tries a system call that a seccomp filter may answer by killing its caller.
#pragma once

enum { PROBE_KILLED = -1, PROBE_NOT_RUN = -2 };

// Runs `attempt` in a child that leaves no core. Returns its result, which must be from 0 to 255;
// or PROBE_KILLED; or PROBE_NOT_RUN, with errno set.
int probe_in_child(int (*attempt)(void));
