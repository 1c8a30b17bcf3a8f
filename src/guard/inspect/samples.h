// The stacks of one inspection, merged into a call tree of bounded size.
#pragma once
#include "binary/unwind/unwind.h"
#include "model/incident.h"
#include "model/profile/profile.h"

enum sample_kind {
	SAMPLE_RUNNING,
	SAMPLE_WAITING,
	SAMPLE_KINDS,
};

struct sample_node {
	int32_t parent;
	struct stack_frame frame;
	bool is_whole; // Its root is the start of the thread.
	uint32_t count;
	uint32_t visits;      // A visit is a run of whole samples that pass through it.
	uint32_t last_sample; // The latest of those, counted from 1.
	int64_t weight_ns[SAMPLE_KINDS];
	int64_t line_lead_ns; // For a script: its line's time, less that of the others.
};

struct samples {
	VEC(struct sample_node) nodes;
	struct map index;
	uint32_t count, whole_count;
};

typedef VEC(struct mapped_file *) file_vec;

void samples_free(struct samples *samples);
// Returns the node of the stack's leaf. A stack of no weight is kept, but is not a sample.
int32_t samples_add(struct samples *samples, const struct stack *stack, enum sample_kind kind,
		    int64_t weight_ns);
typedef bool frame_test(const struct stack_frame *frame, void *context);
// Of the sampled time, the share that was in or beneath a frame that passes the test.
double samples_share_where(const struct samples *samples, frame_test *test, void *context);
// The same, for any of these, a set of location_keys.
double samples_share_beneath(const struct samples *samples, const struct profile *profile,
			     const u64_vec *functions);
// Shares out the time of each kind among its samples. The tree's frames are numbered as the nodes
// are, and only a script's have names yet; `files` has an entry for each of its modules.
void samples_export(const struct samples *samples, const int64_t time_ns[SAMPLE_KINDS],
		    struct call_tree *tree, file_vec *files);
