// How an injected program starts its own supervisor.
#pragma once
#include "agent/agent.h"

enum { SETTING_SIZE = 128 };

// Runs the perfguard that lies beside the agent, and gives what supervisor_join needs. The program
// gains no child that it could wait for, and no SIGCHLD. Returns NULL, or the reason why not.
const char *spawn_supervisor(const char *store, char setting[SETTING_SIZE]);
