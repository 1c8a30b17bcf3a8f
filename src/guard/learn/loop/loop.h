// An event loop, as it is being found.
#pragma once
#include "guard/learn/loop/candidates.h"

struct loop {
	uint32_t executable;
	uint32_t function; // The one whose body is the loop.
	// Its rule, markers and waits. Modules have the catalog's numbers; names come later.
	struct profile_loop profile;
	u32_vec waiting_code; // A set of functions.
	u32_vec open_code;    // Likewise: those that a unit is already in when it starts at a wait.
	bool takes_requests, reads_terminal;
	uint64_t client_reads; // With its connections, and the lines of its standard input.
	uint64_t turns, calls; // In the traces.
	uint64_t waits_seen, waits_woken; // Its idle waits, and those that did not time out.
	candidate_vec candidates;
	enum rejection rejection;
};

void loop_free(struct loop *loop);
// These three leave out what the loop has already.
void loop_add_marker(struct loop *loop, struct location returns_to, struct location callee);
void loop_add_wait(struct loop *loop, const struct wait_rule *wait);
void loop_merge(struct loop *loop, const struct loop *other);
// The number of the marker that the node's call passes, or -1.
int loop_find_marker(const struct loop *loop, const struct traces *traces, uint32_t node);
// Whether the event has the callers that the rule names. One with no frames names none.
bool loop_wait_matches(const struct wait_rule *wait, const struct traces *traces, uint32_t event);
// Drops the markers and waits past these counts, and notes why beside their candidates.
void loop_keep_first(struct loop *loop, const struct traces *traces, size_t markers, size_t waits,
		     enum rejection why);
