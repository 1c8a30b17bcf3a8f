// Where the places of a profile lie in the new builds of its modules.
#pragma once
#include "base/map.h"
#include "binary/elf/functions.h"
#include "guard/revise/builds.h"

struct moved_module {
	struct image *image; // The new build; NULL if it has not changed.
	function_vec functions;
	landmark_vec landmarks;
	uint8_t *refusals; // For each function, once they are needed.
};

struct moves {
	const struct profile *profile; // Its landmarks and modules must stay as they are.
	VEC(struct moved_module) modules;
	struct map pairs; // From an old function's key to the new one's.
};

struct moves moves_find(const struct profile *profile, const struct build_paths *where);
void moves_free(struct moves *moves);

// Each of these rewrites its argument, or returns false if there is no sure answer.
bool moves_function(const struct moves *moves, uint64_t *key);
bool moves_entry(struct moves *moves, struct location *start); // It must be safe to patch, too.
bool moves_site(const struct moves *moves, struct location *returns_to);
bool moves_wait(const struct moves *moves, struct wait_rule *wait);

// The label of the new build's function that holds the place, or `old` if its module has not
// changed. It takes `old`, and the result is the caller's.
char *moves_relabel(const struct moves *moves, struct location at, char *old);
const uint8_t *moves_refusals(struct moved_module *module);
