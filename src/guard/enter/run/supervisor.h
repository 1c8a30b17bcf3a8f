// The supervisor of `run`: a process in a session of its own, so that the terminal's signals pass
// it by and it can outlive the command that started it. It ends with the last guarded process.
#pragma once
#include "guard/enter/program.h"
#include "guard/watch/session.h"

// The starter's handle on it.
struct supervisor {
	int control;
	char setting[128]; // For AGENT_VARIABLE.
};

// Returns once it is ready. An error's code is as session_open's.
MUST_CHECK struct error *supervisor_start(const struct supervisor_options *options,
					  struct supervisor *out);
void supervisor_tell_end_requested(const struct supervisor *supervisor);
// The program that we started has exited. Returns once the store is complete; or, if the program
// lives on as a daemon, once the supervisor has let go of our standard error.
void supervisor_tell_exited(const struct supervisor *supervisor);
