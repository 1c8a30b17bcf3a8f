// An event loop, in the catalog's terms.
#pragma once
#include "learn/rhythm.h"

struct marker {
	struct location returns_to; // Zero where any caller will do.
	u32_vec callees;	    // A set of functions.
};

struct loop {
	uint32_t executable;
	uint32_t function; // The one whose body is the loop.
	struct loop_rule rule;
	VEC(struct marker) markers;
	VEC(struct wait_rule) waits;
	u32_vec waiting_code; // A set of functions.
	u32_vec open_code;    // Likewise: those that a unit is already in when it starts at a wait.
	bool takes_requests, reads_terminal, is_interpreter;
	uint64_t turns, calls, waits_seen, waits_woken;
};

void loop_free(struct loop *loop);
void loop_add_marker(struct loop *loop, struct location returns_to, uint32_t callee);
void loop_add_wait(struct loop *loop, const struct wait_rule *wait);
void loop_merge(struct loop *loop, const struct loop *other);

// Finds the loop of one measured thread, or says how it served its one request. False if neither.
bool loop_of_thread(const struct rhythm *rhythm, const struct stream *stream, struct loop *out);

typedef VEC(struct loop) loop_vec;

struct loops {
	uint32_t executable;
	loop_vec found; // The busiest first.
	u32_vec waiting_code;
};

// The loops worth guarding, all of one executable: the one that turned most.
struct loops loops_find(const struct traces *traces);
// One loop whose units are the calls of the function with this name, if there were any.
struct loops loops_by_hand(const struct traces *traces, const char *name);
void loops_free(struct loops *loops);
