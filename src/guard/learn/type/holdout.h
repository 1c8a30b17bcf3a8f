// Measures how well typing will do on units that it has not seen. It sets one unit in five aside,
// makes types and guards from the rest, and holds an election for each unit that was set aside. The
// right type is that of the cluster nearest to the unit's shape.
#pragma once
#include "guard/learn/type/types.h"

// The arguments are typing_make's.
struct held_out holdout_measure(const struct shapes *shapes, double notable_ticks);
