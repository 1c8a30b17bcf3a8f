// What `learn` found out about a program.
#pragma once
#include "abi/identity.h"
#include "abi/rules.h"
#include "arch/site.h"
#include "base/error.h"
#include "base/text.h"
#include "model/profile/landmark.h"
#include "model/profile/latencies.h"

#define PROFILE_VERSION 1
#define DEFAULT_FLOOR_NS (10 * NS_PER_MS)
// A back end shares its machine with others, so a reply is given longer than a unit.
#define REPLY_FLOORS 10
#define MOST_REQUEST_KINDS 1024
#define BACKLOG_MARGIN 4 // Of a loop's limit, over its longest backlog.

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
	uint64_t untyped_count;	      // Of the units that were timed.
	int64_t longest_backlog_ns;   // Its longest absence from its wait in training, or 0.
	int64_t untyped_threshold_ns; // 0 where the median of its types' thresholds serves.
};

// Why a threshold is what it is.
#define BASES(X)                   \
	X(FLOOR, "floor")          \
	X(MEASURED, "measured")    \
	X(VARIES, "varies widely") \
	X(FEW, "few samples")      \
	X(ACCEPTED, "accepted")    \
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

// How often one function calls another, in an average unit of a type.
struct profile_call {
	uint64_t caller, callee; // As location_keys. The unit's first calls have the caller 0.
	double per_unit;
};

struct profile_type {
	char *name;
	uint32_t loop;
	struct ballot ballot;
	struct timing timing;
	u64_vec functions; // Every one that its traced units called, as a set of location_keys.
	VEC(struct profile_call) calls; // Empty in older profiles, as is all that follows.
	latency_vec latencies;

	// What perfguard last wrote, by which a hand edit is known; or NULL and 0.
	char *learned_name;
	int64_t learned_threshold_ns;
	string_vec former_names; // Stores may know it by these too.
	bool is_muted;
};

// These free what the item owns, and not the item.
void profile_type_free(struct profile_type *type);
void profile_functions_free(profile_function_vec *functions);
void profile_marker_free(struct profile_marker *marker);
void profile_loop_free(struct profile_loop *loop);

// How the guards did on units that typing had not seen. One that fits no type is not right.
struct held_out {
	uint64_t units, right, untyped;
};

// A loop that learning weighed, or a site or wait of the loop before it, as text for people.
struct profile_candidate {
	char *role; // "loop", or what the site was weighed as.
	char *call, *at;
	char *lost; // Why, or NULL if it was chosen.
	uint64_t calls;
};

// The hash for an interpreter's units that serve no request, or one that we cannot read.
#define KIND_UNREAD 1

// Requests of one shape, or of one family of shapes.
struct profile_kind {
	uint64_t hash;
	int64_t median_ns;
	int64_t threshold_ns; // 0 for those that wait by design, as long polls do.
};

typedef VEC(struct profile_kind) kind_vec; // In the order of their hashes.

struct profile {
	char *launcher; // The base name of the command that `learn` started.
	int64_t floor_ns;
	VEC(struct profile_module) modules; // The executable comes first.
	VEC(struct profile_loop) loops;
	profile_function_vec guards;
	VEC(struct profile_type) types;
	kind_vec request_kinds;	  // For replies that span turns.
	kind_vec unit_kinds;	  // An interpreter has these in place of types.
	bool seeks_request_kinds; // Only while it is learned.
	// The functions that only wait or fetch input for others, as a set of location_keys.
	u64_vec waiting_code;
	struct held_out held_out;
	VEC(struct profile_candidate) candidates;
	uint32_t left_out;	// The loops, markers and waits for which there was no room.
	landmark_vec landmarks; // By which its functions are found again in another build.
};

void profile_free(struct profile *profile); // Accepts NULL.
DEFINE_AUTO(struct profile *, profile_free)
void profile_drop_candidates(struct profile *profile);

// The classes are the types and then, for each loop, the units that fit none of its types.
static inline uint32_t profile_class_count(const struct profile *profile)
{
	return profile->types.count + profile->loops.count;
}

// NULL for a class that is no type.
static inline const char *profile_class_name(const struct profile *profile, uint32_t class)
{
	return class < profile->types.count ? profile->types.items[class].name : NULL;
}

struct short_text profile_summary(const struct profile *profile); // "10 types"
// The module's number, or -1.
int profile_find_module(const struct profile *profile, const struct module_id *id);
// Of the loop's types for which `counts` is true, or of all if it is NULL. With none, the floor.
int64_t profile_median_threshold_ns(const struct profile *profile, uint32_t loop,
				    const bool *counts);
// The threshold of units that fit no type: that median, unless the loop has its own.
int64_t profile_untyped_threshold_ns(const struct profile *profile, uint32_t loop);
// That of a muted type is never met.
int64_t profile_threshold_ns(const struct profile *profile, uint32_t class);
// How long the loop may stay away from its wait, or 0 if that is not judged.
int64_t profile_backlog_limit_ns(const struct profile *profile, uint32_t loop);
struct profile_kind *profile_find_kind(const kind_vec *kinds, uint64_t hash); // Or NULL.
// That of a kind whose own is 0 is never met, and none is below the loop's. The kind may be NULL.
int64_t profile_unit_threshold_ns(const struct profile *profile, const struct profile_kind *kind);
int64_t
profile_reply_limit_ns(const struct profile *profile); // The lowest, or 0 if none is judged.
// The type that a store knows by this name, or -1.
int profile_find_type(const struct profile *profile, const char *name);
// The calls in which the loop may be idle, as call_bits.
uint64_t profile_idle_calls(const struct profile_loop *loop);
// The profile as the agent needs it.
void profile_to_rules(const struct profile *profile, double ticks_per_ns, struct rules *rules);
