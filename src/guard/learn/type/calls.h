// Counts who calls whom in the units of a type, so that two builds can be compared.
#pragma once
#include "guard/learn/type/types.h"

struct counted_call {
	uint32_t caller, callee; // The first calls of a unit have the caller NO_FUNCTION.
	double per_unit;
};

typedef VEC(struct counted_call) counted_call_vec;

// Those that are rare are left out.
counted_call_vec calls_of_type(const struct shapes *shapes, const struct typing *typing,
			       uint32_t type);
