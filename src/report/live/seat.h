// How `top` finds the supervisors of a store. Each takes a numbered seat: an abstract Unix socket
// that is named after the store's file, and answers every connection with a snapshot.
#pragma once
#include "base/macros.h"

enum { SEAT_COUNT = 64 };

// Listens at the first free seat. Returns the descriptor, or -1.
int seat_take(const char *store_path);
// The next caller, if it is our own user or root; or -1.
int seat_admit(int listener);
// A connection that never blocks, if the store's owner is in that seat; or -1.
int seat_call(const char *store_path, unsigned seat);
