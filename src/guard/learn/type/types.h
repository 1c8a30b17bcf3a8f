// Turns groups of shapes into types, each with a name and a guard that tells it from the others.
#pragma once
#include "guard/learn/type/shapes.h"

#define NO_TYPE UINT32_MAX

struct type {
	uint32_t loop;
	uint32_t named_after; // A function.
	uint32_t key;	      // The guard that tells it apart.
	uint32_t parent;      // The commoner type that it would otherwise be taken for, or NO_TYPE.
	struct ballot ballot;
	uint32_t units;
	double mean_calls;
	struct map presence; // For each function, how many of its units ran it.
};

struct typing {
	VEC(struct type) types;
	u32_vec guards; // Functions.
	uint32_t *type_of_shape;
};

// A shape that was seen only once makes a type only if it took at least `notable_ticks`.
struct typing typing_make(const struct shapes *shapes, double notable_ticks);
void typing_free(struct typing *typing);
