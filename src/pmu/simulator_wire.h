// What passes between perfguard and its Valgrind tool: settings on the command line, and records
// through a pipe. Both come from one build, so the layouts carry no version.
#pragma once
#include "pmu/simulated_events.h"

#define WIRE_PIPE_OPTION "--pipe="	   // The descriptor to write to.
#define WIRE_SETTINGS_OPTION "--settings=" // The bytes of a wire_settings, in hex.

// With this option, which the kernel refuses, prctl has the tool fill in the array that follows.
#define WIRE_READ_OWN_COUNTS 0x50475349

#define EVENT_BIT(event) (UINT32_C(1) << (event))

struct wire_settings {
	uint32_t events; // An EVENT_BIT for each that is wanted. The rest may count anything.
	uint32_t sampled_event;
	uint64_t period; // 0 for no samples.
	uint64_t interrupt_period, seed;
	uint64_t wants_stacks;
	struct planted_faults planted;
};

enum {
	// Many processes share the pipe, and the kernel keeps a write of this size in one piece.
	WIRE_MAX_RECORD = 4096,
	WIRE_MAX_CHAIN = 256,
	WIRE_MAX_PATH = 3072,
};

enum wire_kind {
	WIRE_COUNTS,
	WIRE_SAMPLE,
	WIRE_MAPPING,
	WIRE_FORK,
	WIRE_EXEC,
	WIRE_EXIT,
};

struct wire_header {
	uint32_t kind, size; // The size includes the header, and leaves out what is unused.
	int32_t pid, tid;
};

struct wire_sample {
	int64_t time_ns;
	uint64_t period;
	uint64_t counts[SIM_EVENT_COUNT]; // Since the thread's previous sample.
	uint64_t chain[WIRE_MAX_CHAIN];	  // The sampled instruction, then return addresses.
};

struct wire_mapping {
	uint64_t start, size, file_offset;
	char path[WIRE_MAX_PATH];
};

struct wire_record {
	struct wire_header header;
	union {
		uint64_t counts[SIM_EVENT_COUNT]; // Since the thread's previous WIRE_COUNTS.
		struct wire_sample sample;
		struct wire_mapping mapping;
		int32_t parent; // WIRE_FORK
	};
};

_Static_assert(sizeof(struct wire_record) <= WIRE_MAX_RECORD, "a record must fit one write");
