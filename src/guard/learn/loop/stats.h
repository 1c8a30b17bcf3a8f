// Measures one thread's trace: where its calls go, which call sites repeat, and which of them
// reach waits and input. Positions count the thread's calls and events from its start.
#pragma once
#include "guard/learn/traces.h"

struct site_stats {
	uint32_t node;	 // One that it calls.
	uint64_t weight; // The calls made beneath it, and by it.
	uint32_t calls, callees;
	// A repeat is a second call within one invocation of the caller. Everything that happened
	// since the call before it is then covered.
	uint32_t repeats;
	uint64_t covered;
	uint32_t hits;				  // The calls that reached a wait or input.
	uint64_t first_call, last_call, last_hit; // Positions.
	bool reaches_request, reaches_wait;
};

struct node_stats {
	uint64_t weight, calls; // The weight counts the calls beneath it too.
	uint64_t entered;	// The position of its latest call.
	bool is_touched;
	bool repeats_wait; // One of its sites repeats, and reaches a wait.
	// The rest is for events.
	uint32_t count, woken, for_clients;
	uint32_t blocked;  // Those that were not a mere look at a loop's descriptors, in vain.
	uint32_t outcomes; // All of them, combined.
	bool is_wait;	   // It may block, or is spun on.
	bool is_request;
	// The least depth of a frame in whose call it has come before any request was read.
	uint16_t fresh_depth;
};

struct thread_stats {
	const struct traces *traces;
	struct node_stats *nodes;
	struct site_stats *sites;
	u32_vec touched_nodes, touched_sites;
	uint64_t length;
	uint64_t last_quarter; // Where the last quarter of its spans begins; 0 if it has few.
	uint32_t request_count;
};

void thread_stats_init(struct thread_stats *stats, const struct traces *traces);
void thread_stats_free(struct thread_stats *stats);
// Replaces the previous measurement, in time proportional to the stream and not to the tree.
void thread_stats_measure(struct thread_stats *stats, const struct stream *stream);
