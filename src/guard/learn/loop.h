// An event loop, in the catalog's terms.
#pragma once
#include "abi/rules.h"
#include "base/vec.h"

struct loop_marker {
	struct location returns_to; // Zero where any caller will do.
	u32_vec callees;	    // A set of functions.
};

struct loop {
	uint32_t executable;
	uint32_t function; // The one whose body is the loop.
	struct loop_rule rule;
	VEC(struct loop_marker) markers;
	VEC(struct wait_rule) waits;
	u32_vec waiting_code; // A set of functions.
	u32_vec open_code;    // Likewise: those that a unit is already in when it starts at a wait.
	bool takes_requests, reads_terminal, is_interpreter;
	uint64_t turns, calls;		  // In the traces.
	uint64_t waits_seen, waits_woken; // Its idle waits, and those that did not time out.
};

void loop_free(struct loop *loop);
void loop_drop_markers(struct loop *loop);
// These three leave out what the loop has already, and markers past its share of the rules.
void loop_add_marker(struct loop *loop, struct location returns_to, uint32_t callee);
void loop_add_wait(struct loop *loop, const struct wait_rule *wait);
void loop_merge(struct loop *loop, const struct loop *other);
