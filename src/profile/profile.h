// What `learn` found out about a program.
#pragma once
#include "abi/identity.h"
#include "abi/rules.h"
#include "arch/x86_64/site.h"
#include "base/error.h"

#define PROFILE_VERSION 1
#define DEFAULT_FLOOR_NS (10 * NS_PER_MS)

struct profile_module {
	char *path;
	struct module_id id;
	uint32_t function_count;
	uint32_t refusals[REFUSAL_COUNT]; // How many of its functions met each fate.
};

// A function, with a name for people: its own, or FILE!0xOFFSET.
struct profile_function {
	struct location start;
	char *name;
};

typedef VEC(struct profile_function) profile_function_vec;

struct profile_marker {
	struct location returns_to; // Its address is 0 where any caller will do.
	char *caller;
	profile_function_vec callees; // The marker is recognised at their entries.
};

struct profile_loop {
	struct loop_rule rule;
	profile_function_vec homes; // One of these is on the stack of every unit.
	VEC(struct profile_marker) markers;
	VEC(struct wait_rule) waits;
	uint64_t untyped_count;	 // Of the units that were timed.
	int64_t longest_turn_ns; // The longest that it stayed away from its wait in training, or 0.
};

// Why a threshold is what it is.
#define BASES(X)                   \
	X(FLOOR, "floor")          \
	X(MEASURED, "measured")    \
	X(VARIES, "varies widely") \
	X(FEW, "few samples")      \
	X(TRACED, "timed while traced")

enum basis {
#define X(id, name) BASIS_##id,
	BASES(X)
#undef X
		BASIS_COUNT
};

const char *basis_name(enum basis basis);

struct timing {
	uint64_t samples;
	int64_t median_ns, p99_ns, max_ns, threshold_ns;
	enum basis basis;
};

struct profile_type {
	char *name;
	uint32_t loop;
	struct ballot ballot;
	struct timing timing;
	u64_vec functions; // Every one that its traced units called, as a set of location_keys.
};

struct profile {
	char *launcher; // The base name of the command that `learn` started.
	int64_t floor_ns;
	VEC(struct profile_module) modules; // The executable comes first.
	VEC(struct profile_loop) loops;
	profile_function_vec guards;
	VEC(struct profile_type) types;
	// The functions that do nothing but wait or fetch input for others, as a set of
	// location_keys.
	u64_vec waiting_code;
	uint64_t held_out_units, held_out_right; // How well the guards elect, on units kept aside.
};

void profile_free(struct profile *profile); // Accepts NULL.
DEFINE_AUTO(struct profile *, profile_free)

// The module's number, or -1.
int profile_find_module(const struct profile *profile, const struct module_id *id);
// The threshold of units that fit no type: the median of the loop's types' thresholds.
int64_t profile_untyped_threshold_ns(const struct profile *profile, uint32_t loop);
void profile_to_rules(const struct profile *profile, double ticks_per_ns, struct rules *rules);
