// What a thread writes to its ring while it is traced.
//
// A trace is a series of spans, each from one wait or input to the next. It opens and closes with
// the thread's live frames, so it can be understood alone, and a thread whose ring is full simply
// leaves some out:
//
//	[MODULE...] OPEN frame... RESUME call... CLOSE frame... EVENT OUTCOME
#pragma once
#include "base/macros.h"

#include <stdatomic.h>

enum {
	RING_RECORDS = 1 << 18,
	SPAN_CALLS = 1 << 16, // A span's further calls are left out.
	TRACE_DEPTH = 256,
};

// A tag below TAG_EVENT is the number of the function that was called.
enum trace_tag {
	// Plus the libc_call. Shaped like a call, and followed by an OUTCOME.
	TAG_EVENT = 0x7f000000,
	// value: the span's busy ticks. extra: trace_outcome bits, with the descriptor above.
	TAG_OUTCOME = 0x7f001000,
	TAG_OPEN, // extra: 1 if spans were left out before this one.
	TAG_RESUME,
	TAG_CLOSE,
	TAG_MODULE, // value: load bias. extra: the module's number.
	TAG_PIPE,   // Among the calls: the thread opened one.
};

// Saved traces hold these numbers.
enum trace_outcome {
	OUTCOME_MAY_BLOCK = 1 << 0,
	OUTCOME_GOT_INPUT = 1 << 1,
	OUTCOME_WOKEN = 1 << 2,	   // It ended by something other than a timeout.
	OUTCOME_OWN_FD = 1 << 3,   // The process opened this channel itself: its input is a reply.
	OUTCOME_TERMINAL = 1 << 4, // It waited for a terminal or for standard input.
	OUTCOME_ENDED = 1 << 5,	   // The thread's last event.
	OUTCOME_SOCKET = 1 << 6,   // It reads one.
	OUTCOME_CLIENT =
		1 << 7, // It waits for a connection, or for input on one that was accepted.
	OUTCOME_PIPES_SHIFT = 8, // A bit for each of the thread's latest pipes that it waited for.
	OUTCOME_FD_SHIFT = 12,	 // The terminal's descriptor, or else the first argument plus one.
};

static inline bool outcome_is_request(uint32_t outcome)
{
	return (outcome & (OUTCOME_GOT_INPUT | OUTCOME_OWN_FD)) == OUTCOME_GOT_INPUT;
}

struct trace_record {
	uint64_t value; // For a call, its return address.
	uint32_t extra; // For a call, the low half of the address at which that lies.
	uint32_t tag;
};

struct trace_ring {
	_Alignas(64) _Atomic uint64_t written;
	_Alignas(64) _Atomic uint64_t read;
	_Alignas(4096) struct trace_record records[RING_RECORDS];
};
