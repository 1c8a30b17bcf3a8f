// Chooses the plan that a module is to have.
#pragma once
#include "abi/control.h"
#include "agent/agent.h"

// The plan for this phase, which is the caller's, or NULL. With guards, it also tells the rules
// where the module lies.
const struct plan *plans_choose(const struct module *module, enum phase phase);
// Before this process patches a module for tracing: takes the memory for it from the budget. If
// other processes of the same executable have used that up, this one is not traced from then on.
void plans_reserve(const struct module *module);
