// Writes and removes the stubs and jumps of the plans that a process's agent has in force. We do it
// from outside, so that it stops when we do: were we to die while the agent did it, the other
// threads would run into half-written code.
#pragma once
#include "guard/tracee/target.h"

struct patched_module {
	const struct module *module;
	struct plan *plan;
	uint8_t *stubs; // As they should be, once they are to be written.
};

// A page of stubs, or one that holds sites.
struct page_change {
	const struct patched_module *patched;
	size_t stubs_offset;
	const struct plan_site *sites; // NULL for stubs.
	size_t site_count;
};

// All as read from the target's memory; so they are only ever used to write to it.
struct jumps {
	const struct target *target;
	struct module_table table;
	VEC(struct patched_module) modules;
	bool adds;
	VEC(struct page_change) changes;
	// The call_bits of the sites that the changes will leave with a jump, and without.
	uint64_t wrapped_calls, blocked_calls;
};

// Fails if the table cannot be read, or the agent is changing it.
MUST_CHECK struct error *jumps_read(const struct target *target, struct jumps **out);
void jumps_free(struct jumps *jumps);
DEFINE_AUTO(struct jumps *, jumps_free)

// Whether the table is still as it was read. The agent changes it as modules load and phases turn.
bool jumps_are_current(const struct jumps *jumps);
bool jumps_are_for_tracing(const struct jumps *jumps);
// Whether any of these addresses, a set, lies in the agent's code, in stubs or in what they call.
bool jumps_are_in_use(const struct jumps *jumps, const u64_vec *positions, bool calls_vdso);

// Lists the changes that would add all the jumps, or remove them. Threads may run meanwhile.
void jumps_list_changes(struct jumps *jumps, bool adds);
// Makes them until the deadline, and returns EINPROGRESS if some are left. Every thread must be
// stopped. No jump is written over one of the positions, which may be NULL for a removal.
MUST_CHECK struct error *jumps_make_changes(const struct jumps *jumps, const u64_vec *positions,
					    int64_t deadline_ns);
