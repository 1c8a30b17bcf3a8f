// The samples of one event, added up by function, by call path and by instruction.
#pragma once
#include "model/incident.h"
#include "pmu/count.h"

// A sample's weight is the number of events that it stands for.
struct hits {
	uint64_t samples, weight;
};

static inline void hits_add(struct hits *sum, struct hits more)
{
	sum->samples += more.samples;
	sum->weight += more.weight;
}

struct function_hits {
	uint64_t size; // In bytes, or 0 if it is not known.
	struct hits self, total;
	bool is_stored; // As it now stands.
};

// A function in the context of its callers. A parent comes before its children.
struct call_hits {
	int32_t parent; // Or NO_FRAME.
	uint32_t function;
	struct hits self;
	bool is_stored;
};

struct instruction_hits {
	uint64_t address; // Link-time.
	uint32_t function;
	struct hits self;
	bool is_stored;
};

// Where a sample's address may lie, against the instruction that caused its event.
#define SKIDS(X)                  \
	X(ARBITRARY, "arbitrary") \
	X(CONSTANT, "constant")   \
	X(TIMER, "timer")         \
	X(NONE, "none")

enum skid {
#define X(id, name) SKID_##id,
	SKIDS(X)
#undef X
		SKID_COUNT
};

const char *skid_name(enum skid skid);

struct recording {
	int64_t id;		     // In its store, or 0.
	int64_t time_ns, elapsed_ns; // Since 1970; and negative if unknown.
	char *command, *event;
	enum count_source source;
	enum count_trust trust;
	unsigned precision; // As precise_ip has it.
	enum skid skid;
	uint64_t period, frequency_hz; // One of them is 0.
	bool covers_kernel, has_stacks, finished;

	struct hits all;
	uint64_t lost, throttles;
	uint64_t cut_stacks; // Samples whose stack does not reach the start of the thread.

	struct call_tree names; // A frame for each function, with no parent and no samples.
	VEC(struct function_hits) functions;
	VEC(struct call_hits) calls;
	VEC(struct instruction_hits) instructions;
	size_t stored_modules;
};

typedef VEC(struct recording *) recording_vec;

struct recording *recording_new(void);
void recording_free(struct recording *recording);
DEFINE_AUTO(struct recording *, recording_free)
void recording_vec_free(recording_vec *recordings);
