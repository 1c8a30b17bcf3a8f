// Tells the waits in which a loop is idle from those that are part of a unit.
#pragma once
#include "guard/learn/loop/finder.h"

// The events that a loop with a turn waits for work in. Sets the finder's main_wait.
u32_vec idle_find(struct finder *finder);
// Makes a rule that knows the event by its callers, up to the node `top`.
void idle_add(const struct finder *finder, uint32_t event, uint32_t top);
// Records a verdict on a wait.
void idle_note(const struct finder *finder, uint32_t event, enum rejection rejection);
// An interpreter's native frames do not tell one caller from another, so nearly every wait is idle.
void idle_add_interpreter_waits(const struct finder *finder);
// Whatever waits for the user is idle, and so is whatever waits after the loop has returned.
void idle_add_other_waits(const struct finder *finder);
