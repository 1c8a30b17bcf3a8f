// One line for each sampled stack, as flame graph tools take them.
#include "report/format.h"

static void print_path(FILE *out, const struct call_tree *tree, int32_t leaf)
{
	AUTO_VEC u32_vec path = { 0 };
	for (int32_t frame = leaf; frame != NO_FRAME; frame = tree->frames.items[frame].parent)
		vec_push(&path, frame);
	while (path.count--) {
		AUTO_FREE char *label = call_tree_label(tree, (int32_t)path.items[path.count]);
		for (char *separator = label; (separator = strchr(separator, ';'));)
			*separator = ':';
		fprintf(out, "%s%c", label, path.count ? ';' : ' ');
	}
}

static void add(struct report *report, struct incident **incident)
{
	const struct call_tree *tree = &(*incident)->tree;
	for (size_t i = 0; i < tree->frames.count; i++) {
		if (tree->frames.items[i].samples) {
			print_path(report->out, tree, (int32_t)i);
			fprintf(report->out, "%u\n", tree->frames.items[i].samples);
		}
	}
}

const struct format folded_format = { .name = "folded", .add = add };
