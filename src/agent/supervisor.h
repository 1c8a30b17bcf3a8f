// The agent's requests to the supervisor. Each opens a socket of its own, since the program
// may close any descriptor that we keep. None waits for a supervisor that is stopped.
#pragma once
#include "agent/agent.h"

enum admission {
	ADMITTED,
	NOT_WANTED, // The program is another executable, which this one may yet start.
	NO_SUPERVISOR,
};

// Given the value of AGENT_VARIABLE, maps the board and the slots.
enum admission supervisor_join(const char *setting, const struct module_id *executable);
void supervisor_forget(void);	   // No request is made from then on.
void supervisor_await_jumps(void); // Returns once the agent is not HELD, or after a second.
// Returns once the module's plan for tracing is on the board, or will not come in time.
void supervisor_ask_plan(const struct module_id *id, const char *path);
