// What agents keep of requests. It lies in each process's private memory, since the slots are open
// to every worker, and the supervisor reads it from there as it does a stack. It is not to be
// trusted.
#pragma once
#include "base/macros.h"

#include <netinet/in.h>
#include <sys/un.h>

enum request_level { LEVEL_VERB, LEVEL_SHAPE, LEVEL_TEXT };

enum {
	REQUEST_HEAD_BYTES = 208, // Enough for a verb, and to tell one kind from another.
	LONG_HEAD_BYTES = 720,
	REQUEST_BYTES = 2000,
};

// FastCGI starts with its version, and has the path behind many other parameters.
static inline size_t request_head_bytes(uint8_t first_byte)
{
	return first_byte == 1 ? LONG_HEAD_BYTES : REQUEST_HEAD_BYTES;
}

// The start of a thread's latest input from a client.
struct kept_request {
	uint64_t unit_ticks;	// The start of the unit that read it, or 0.
	uint64_t backlog_ticks; // Likewise.
	uint64_t read_ticks;	// Up to a unit early.
	uint32_t unit_count;
	int32_t fd;
	uint32_t size, whole_size; // As kept, and as read.
	// It was read outside any marker, and so is for the units that follow; unless the thread
	// has read other clients too since it last waited.
	bool is_loose, is_one_of_several;
	uint8_t bytes[REQUEST_BYTES];
};

// The unit is given as its slot shows it.
static inline bool kept_is_for_unit(const struct kept_request *kept, uint64_t start_ticks,
				    uint64_t backlog_ticks, uint32_t unit_count)
{
	if (kept->is_one_of_several)
		return false;
	if (kept->unit_ticks == start_ticks || !kept->is_loose)
		return kept->unit_ticks == start_ticks;
	return kept->backlog_ticks ? kept->backlog_ticks == backlog_ticks
				   : kept->unit_count + 1 == unit_count;
}

union socket_address {
	struct sockaddr any;
	struct sockaddr_in inet;
	struct sockaddr_in6 inet6;
	struct sockaddr_un local;
};

// A request that was answered in a later turn than it was read, or by another thread. It may
// instead be one that a unit served, to show a class's verb, or an interpreter's kinds of unit.
struct late_reply {
	uint64_t start_ticks, end_ticks; // From its last byte, until its reply began.
	uint64_t own_ticks;		 // In the units that read and answered it.
	uint64_t queued_ticks;		 // In its thread's other units.
	uint32_t size, whole_size;
	uint32_t class;	 // Of that unit, plus one; or 0.
	uint32_t weight; // How many units it is a sample of.
	bool is_handed_over;
	union socket_address client, back_end; // Either may be AF_UNSPEC.
	uint8_t bytes[LONG_HEAD_BYTES];
};

// Tells the supervisor where to find one.
struct late_notice {
	uint64_t address;
	_Atomic uint64_t end_ticks; // It is written last, and is 0 once the notice has been read.
	uint32_t slot;
};

enum { LATE_REPLY_RING = 64 };
