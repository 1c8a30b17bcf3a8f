// The agent's two questions to the supervisor. Each opens a connection of its own, since the
// program may close any descriptor that we keep.
#pragma once
#include "agent/agent.h"

// Given the value of AGENT_VARIABLE, maps the board and the slots. False if we are not wanted.
bool supervisor_join(const char *setting, const struct module_id *executable);
// Maps these, and closes them, in place of what it had. No question is asked from then on.
bool supervisor_replace(int board_fd, int slots_fd);
// Returns once the module's plan for tracing is on the board, or will not come.
void supervisor_ask_plan(const struct module_id *id, const char *path);
