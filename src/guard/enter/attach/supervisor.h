// Guards a process that is already running, until told to stop.
#pragma once
#include "guard/watch/session.h"

// Guards the options' `attached`. Returns whether all went well; if not, it has said why.
bool attach_and_guard(const struct supervisor_options *options);
// For a supervisor whose session is closed: guards this process, unless it is 0, and then any
// successor. It detaches when the lifeline, which may be -1, is readable.
MUST_CHECK struct error *attach_follow(const struct supervisor_options *options, pid_t pid,
				       int lifeline);
