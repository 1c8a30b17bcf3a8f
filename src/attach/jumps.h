// Writes and removes the jumps of the plans that a process's agent has in force. We do it from
// outside, so that it stops when we do: were we to die while the agent did it, the other threads
// would run into half-written code.
#pragma once
#include "attach/target.h"

// Sites, as read from the target's memory; so they are only ever used to write to it.
struct jumps {
	const struct target *target;
	struct module_table table;
};

// The result is the caller's, or NULL if the table cannot be read.
struct jumps *jumps_read(const struct target *target);
size_t jumps_count_missing(const struct jumps *jumps);
size_t jumps_count_written(const struct jumps *jumps);
// Whether any of these addresses, a set, lies in the agent's code or in stubs.
bool jumps_are_in_use(const struct jumps *jumps, const u64_vec *positions);
// For these two, every thread must be stopped. No jump is written over one of the positions.
MUST_CHECK struct error *jumps_write(const struct jumps *jumps, const u64_vec *positions);
MUST_CHECK struct error *jumps_remove(const struct jumps *jumps);
