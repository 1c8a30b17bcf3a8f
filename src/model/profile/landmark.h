// What is known of a function apart from its address: enough to find it again in another build,
// after the old one has gone.
#pragma once
#include "base/vec.h"

enum { MIX_SIZE = 16 };

// One with neither callee nor import is indirect.
struct landmark_call {
	uint32_t returns_to;
	uint32_t callee;     // The address of a function in the same module, or 0.
	uint32_t import;     // A hash of the name of one in another, or 0.
	uint32_t lead_in;    // A hash of the call and the instructions just before it.
	uint32_t frame_size; // From its return address up to the function's own; 0 if unknown.
};

struct landmark {
	uint64_t key; // The location_key of its start.
	char *name;   // May be NULL.
	uint32_t size;
	uint64_t shape; // A hash of its instructions, without their addresses.
	// Of all the functions of its module, it alone has this name; or this name and shape.
	bool has_own_name, has_own_shape;
	uint32_t rival;	       // How like it the likest other function was, in points.
	uint8_t mix[MIX_SIZE]; // How many instructions it has of each sort.
	u32_vec marks;	 // A set of hashes: of the texts, imports and large constants that it uses.
	u32_vec callees; // A set of the addresses of functions that it calls or refers to.
	VEC(struct landmark_call) calls; // In order. Kept only where a call must be found again.
};

typedef VEC(struct landmark) landmark_vec; // Sorted by key.

void landmark_free(struct landmark *landmark);
void landmarks_free(landmark_vec *landmarks);
// The one that starts just there, or the one that holds the place; or NULL.
struct landmark *landmarks_find(const landmark_vec *landmarks, uint64_t key);
struct landmark *landmarks_around(const landmark_vec *landmarks, uint64_t key);

// There are thousands, so each is one line of a profile. The result is the caller's.
char *landmark_format(const struct landmark *landmark);
bool landmark_parse(const char *text, struct landmark *zeroed); // Free it even on failure.
