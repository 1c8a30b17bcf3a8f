// In an injected program, calls of the C library reach the wrappers through the callers' imports.
#pragma once
#include "agent/agent.h"

// `after_load` runs at each dlsym, by when the plug-in that it asks about has been loaded.
// False if some caller could not be reached.
bool interpose_install(void (*after_load)(void));
