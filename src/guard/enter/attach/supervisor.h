// Guards a process that is already running, until told to stop.
#pragma once
#include "guard/watch/session.h"

// The process's executable, once it is clear that we may enter it.
MUST_CHECK struct error *attach_identify(pid_t pid, struct image **executable);
// Returns whether all went well; if not, it has said why. With no profile, it learns one. The
// process is the options' `attached`.
bool attach_and_guard(const struct profile *profile, const char *executable,
		      const struct supervisor_options *options, bool trusts_seccomp);
