// Learns how long each kind of request takes, where its reply spans turns. A kind is known by a
// hash, so the profile holds no path or statement.
#pragma once
#include "base/map.h"
#include "guard/request/kept.h"
#include "model/profile/profile.h"

struct kind_times {
	uint64_t hash;
	u64_vec elapsed_ns;
};

// A zeroed one is ready.
struct kinds {
	VEC(struct kind_times) seen;
	struct map index_of_hash;
};

void kinds_free(struct kinds *kinds);
// Whether a program with these loops could answer in a later turn. Any other is spared the timing.
bool kinds_may_exist(const struct profile *profile, const struct shmem *shmem);
void kinds_add(struct kinds *kinds, struct request_kind kind, int64_t elapsed_ns);
kind_vec kinds_conclude(struct kinds *kinds, int64_t floor_ns);
