// What of a profile an injected program cannot carry out. The C library's code stays as it is, so
// its calls to itself go unseen; and a library's guards need an injected copy of that library.
#pragma once
#include "model/profile/profile.h"

// A loop that waits inside the C library would seem to be stalled whenever it is idle.
bool coverage_loop_is_hidden(const struct profile *profile, const struct profile_loop *loop);
// Takes such loops' markers and waits away, so that they start no unit. Returns how many remain.
size_t coverage_drop_hidden_loops(struct profile *profile);
// Whether a wait is known only by its descriptor, and so may be one that stdio makes.
bool coverage_waits_for_terminal(const struct profile *profile);

struct module_coverage {
	size_t markers, guards;
	struct votes votes; // Of those guards.
};
struct module_coverage coverage_of_module(const struct profile *profile, uint32_t module);
// Whether the type cannot be elected unless those guards fire.
bool coverage_type_needs(const struct profile_type *type, const struct module_coverage *coverage);
