// Guards a process that is already running, until told to stop.
#pragma once
#include "guard/watch/session.h"

// The process's executable, once it is clear that we may enter it.
MUST_CHECK struct error *attach_identify(pid_t pid, struct image **executable);
// Guards the options' `attached`. Returns whether all went well; if not, it has said why.
bool attach_and_guard(const struct supervisor_options *options);
