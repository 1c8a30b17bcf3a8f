// What the threads did, as one calling-context tree and, for each thread, a walk through it.
#pragma once
#include "abi/trace.h"
#include "guard/learn/catalog.h"

// A function, or a call of libc's that waits or reads, in one context. Node 0 is the root, and a
// parent comes before its children. The tree is physical: a tail call is its caller's sibling.
struct node {
	uint32_t parent;
	uint32_t function; // Its number in the catalog, or TAG_EVENT plus the libc_call.
	uint32_t site;	   // Shared by the nodes that have this parent and return address.
	struct location returns_to;
	uint32_t frame_size; // From its return address up to its parent's.
	uint32_t last_child; // In its latest invocation, while the trace is being read.
	uint16_t depth;
	bool frame_varies;
	bool is_called; // Seen to be reached by a call from its site, and not only by tail calls.
};

static inline bool node_is_event(const struct node *node)
{
	return node->function >= TAG_EVENT;
}

static inline enum libc_call node_call(const struct node *node)
{
	return node->function - TAG_EVENT;
}

// The calls that a thread made up to one wait or input.
struct span {
	uint32_t first_call; // In the traces' list of calls.
	uint32_t call_count : 31, follows_gap : 1;
	uint32_t event; // A node.
	uint32_t outcome;
	uint32_t arrival; // Orders the spans of different threads, roughly.
	float busy_ticks;
};

// One thread.
struct stream {
	uint32_t executable; // A module of the catalog.
	int32_t pid;
	bool is_main; // The first thread of its process.
	VEC(struct span) spans;
	size_t kept_spans;
	bool has_gap; // Its latest spans were dropped.
};

// Among the calls, the root stands for the opening of a pipe.
enum { OPENED_PIPE = 0 };

struct traces {
	struct catalog *catalog;
	VEC(struct node) nodes;
	uint32_t site_count;
	u32_vec calls; // Nodes.
	size_t kept_calls;
	VEC(struct stream) streams;

	// Running totals, by which learning paces itself.
	uint64_t span_count, request_count, wake_count;
	struct map functions;	      // Has each that has been seen.
	uint64_t early_request_count; // Taken by a loop that polls, before it has ever blocked.
	uint64_t jit_span_count;      // Spans with a call from code that lies in no module.

	struct map by_address, by_location, sites;
};

static inline const uint32_t *span_calls(const struct traces *traces, const struct span *span)
{
	return span->call_count ? traces->calls.items + span->first_call : NULL;
}

void traces_init(struct traces *traces, struct catalog *catalog);
void traces_free(struct traces *traces);
// The second drops the spans that have come since the first was last called.
void traces_keep(struct traces *traces);
void traces_drop_unkept(struct traces *traces);
// The node for this call, which is added if it is new. 0 once the tree is full.
uint32_t traces_add_node(struct traces *traces, uint32_t parent, uint32_t function,
			 struct location returns_to);
// False for an outcome that the event cannot have. A call that cannot wait ends only a thread.
bool traces_allow_outcome(const struct traces *traces, uint32_t event, uint32_t outcome);
// Whether the node, or a caller of it, was called from the same site as `called`.
bool traces_passes_site(const struct traces *traces, uint32_t node, uint32_t called);
// A node is under itself.
bool traces_is_under(const struct traces *traces, uint32_t node, uint32_t ancestor);

// Turns one thread's records into spans. The records are not trusted.
struct trace_reader;
struct trace_reader *trace_reader_new(struct traces *traces, pid_t pid, pid_t tid);
void trace_reader_free(struct trace_reader *reader); // Accepts NULL.
void trace_reader_feed(struct trace_reader *reader, const struct trace_record *records,
		       size_t count);
