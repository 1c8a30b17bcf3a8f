// Finds the call site that a thread's loop passes once on each turn.
#pragma once
#include "guard/learn/loop/finder.h"

const struct site_stats *turn_find(const struct finder *finder); // NULL if there is no loop.
