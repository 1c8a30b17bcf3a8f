// Pairs the functions of two builds: by name, then by shape, then by what they use and by their
// neighbours in the call graph. A function that has no clear partner gets none.
#pragma once
#include "base/map.h"
#include "model/profile/landmark.h"

// Some consecutive landmarks, all of one module.
struct landmark_span {
	struct landmark *items;
	size_t count;
};

struct landmark_span match_span(const landmark_vec *landmarks, uint32_t module);
// Adds an entry from the old key to the new one for each pair.
void match_functions(struct landmark_span old, struct landmark_span new, struct map *pairs);
// Sets the rival of each of `chosen`, which are some of a whole module's landmarks.
void match_find_rivals(struct landmark_span chosen, struct landmark_span whole);
// The call of `new` that answers to a call of `old`, or NULL. `pairs` is as above.
const struct landmark_call *match_call(const struct landmark *old, const struct landmark_call *call,
				       const struct landmark *new, const struct map *pairs);

// Hashes of its name, without the numbers that a compiler adds; and of that and its shape.
uint64_t match_name_key(const struct landmark *landmark);
uint64_t match_shape_key(const struct landmark *landmark);
