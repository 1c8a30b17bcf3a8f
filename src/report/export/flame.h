// Stacks merged by their labels, as a flame graph shows them.
#pragma once
#include "base/map.h"
#include "model/recording.h"

struct flame_node {
	int32_t parent; // Or NO_FRAME. It comes before its children.
	uint32_t label;
	uint64_t samples; // Those that ended here.
};

// A zeroed one is empty.
struct flame {
	VEC(struct flame_node) nodes;
	string_vec labels;
	struct map node_of_step, label_of_text; // To a place in the list, plus 1.
};

void flame_free(struct flame *flame);
void flame_add_tree(struct flame *flame, const struct call_tree *tree);
// If they are of several events, each event's name is the root of its stacks.
void flame_add_recordings(struct flame *flame, const recording_vec *recordings);
