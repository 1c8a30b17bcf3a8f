// The slots are the shared memory that agents write, one slot to a thread. Any guarded process can
// write anything here, so neither side takes an index, a length or a pointer from it unchecked.
#pragma once
#include "abi/board.h"
#include "abi/histogram.h"
#include "abi/trace.h"

enum slot_state {
	SLOT_FREE,
	SLOT_CLAIMED, // Its pid and tid are not yet written.
	SLOT_LIVE,
	SLOT_ENDED,   // The thread has left; the supervisor frees the slot.
	SLOT_EXITING, // The thread called exit, so its process is shutting down.
};

// What the watchdog reads of every thread at every tick, in one cache line.
struct slot {
	// Of the current unit, which it identifies; or 0.
	_Alignas(64) _Atomic uint64_t start_ticks;
	struct votes votes;
	// A backlog is an unbroken run of units between two waits. This is when it began, or 0.
	_Atomic uint64_t backlog_ticks;
	int32_t request_fd; // The first descriptor that the unit read, or -1.
	_Atomic uint32_t overrun_count;
	_Atomic uint32_t state;
	int32_t pid, tid;
	uint32_t unit_count; // Wraps. Shows whether the thread has been active.
	uint16_t ring;	     // Its trace ring's number plus one, or 0.
	uint8_t loop;
	uint8_t has_served;	     // It has taken a request while it was traced.
	_Atomic uint8_t wants_jumps; // Its process has raised jump_requests.
	// The handshake that keeps ptrace stops out of system calls: see agent/wrappers.c.
	_Atomic uint8_t in_call, stop_pending;
};

// A finished unit or backlog that passed its threshold.
struct overrun {
	uint64_t start_ticks, end_ticks;
	struct votes votes;
	uint32_t loop, is_backlog;
	uint64_t request_address; // In an interpreter, of a late_reply that holds its request.
};

enum {
	OVERRUN_RING = 16,
	MOST_SLOTS = 4096,
	MAX_RINGS = 256,
	SLOT_COUNT_STEP = 64, // Keeps the statistics aligned to pages.
};

// The units of one class in one backlog.
struct share {
	uint32_t backlog; // The low half of its backlog_ticks.
	uint32_t count;
	uint64_t ticks;
};

struct class_stats {
	struct share latest, overran; // Of the current backlog, and of the last that was too long.
	uint32_t histogram[BUCKET_COUNT];
};

// The rest of a slot. Its counts are never reset, not even for a new thread, and may wrap.
struct slot_stats {
	struct overrun overruns[OVERRUN_RING];
	_Atomic uint64_t paused_ticks;	 // When the thread last waited without ending its backlog.
	uint64_t request_address;	 // Of its kept_request, or 0.
	uint8_t class_seen[MAX_CLASSES]; // Spares the supervisor from touching unused pages.
	struct class_stats classes[];
};

enum trouble {
	TROUBLE_NO_SLOT,
	TROUBLE_NO_ROOM,      // No free address space within reach of a module.
	TROUBLE_READ_ONLY,    // No way to write to code.
	TROUBLE_CODE_CHANGED, // Someone else, such as a debugger, has patched a site.
	TROUBLE_SHADOW_STACK,
	TROUBLE_FILTER, // The program's own seccomp filter forbids what the agent needs.
	TROUBLE_UNREADABLE_AGENT,
	TROUBLE_COUNT,
};

// A process that has patched itself for tracing.
struct traced_process {
	_Atomic int32_t pid;
	uint32_t executable; // Its index in the header's has_served.
	_Atomic uint32_t cost_bytes;
};

struct slots_header {
	// No slot at or past this one was ever claimed.
	_Alignas(ARCH_PAGE_SIZE) _Atomic uint32_t slots_used;
	_Atomic uint32_t troubles[TROUBLE_COUNT];
	_Atomic uint32_t jump_requests;	  // Raised by an agent that cannot write its own jumps.
	_Atomic uint32_t unguarded_reads; // Of clients' input, by threads that have passed no loop.
	_Atomic uint8_t has_agent;	  // Some agent has mapped this memory.
	_Atomic uint8_t has_back_end;	  // While traced, it read a socket that was no client's.
	_Atomic uint32_t late_count;
	_Atomic uint64_t reply_sampled_ticks, unit_sampled_ticks; // While learning.
	struct late_notice late_notices[LATE_REPLY_RING];
	_Atomic uint8_t ring_taken[MAX_RINGS];
	// By the hash of an executable's ID. What it starts after serving is a helper.
	_Atomic uint8_t has_served[4096];
	struct traced_process traced[128];
	// Only while learning. A backlog is lone if its thread went on to wait for the same client.
	_Atomic uint32_t backlog_histograms[MAX_LOOPS][BUCKET_COUNT], lone_backlogs[MAX_LOOPS];
};

// The header and the slots come first, then statistics for each slot, then the rings. An agent maps
// statistics or a ring only when a thread needs it.
static inline size_t stats_size(const struct board *board)
{
	return ROUND_UP(sizeof(struct slot_stats) + board->class_count * sizeof(struct class_stats),
			ARCH_PAGE_SIZE);
}

static inline size_t slots_stats_offset(const struct board *board, size_t index)
{
	return sizeof(struct slots_header) + board->slot_count * sizeof(struct slot) +
	       index * stats_size(board);
}

static inline size_t slots_ring_offset(const struct board *board, size_t index)
{
	return slots_stats_offset(board, board->slot_count) + index * sizeof(struct trace_ring);
}

static inline size_t slots_size(const struct board *board)
{
	return slots_ring_offset(board, board->ring_count);
}

// The parts, for one who has mapped them all.
struct slots {
	struct slots_header *header;
	struct slot *slots;
	char *all_stats;
	size_t stats_size;
	struct trace_ring *rings;
};

static inline struct slots slots_at(char *memory, const struct board *board)
{
	return (struct slots){ (struct slots_header *)memory,
			       (struct slot *)(memory + sizeof(struct slots_header)),
			       memory + slots_stats_offset(board, 0), stats_size(board),
			       (struct trace_ring *)(memory + slots_ring_offset(board, 0)) };
}

static inline struct slot_stats *slots_stats(const struct slots *view, size_t index)
{
	return (struct slot_stats *)(view->all_stats + index * view->stats_size);
}
