// One line for each sampled stack, as flame graph tools take them.
#include "report/export/flame.h"
#include "report/format.h"

#include <inttypes.h>

static void print_flame(FILE *out, struct flame *flame)
{
	VEC_EACH(label, &flame->labels)
		for (char *separator = *label; (separator = strchr(separator, ';'));)
			*separator = ':';
	const struct flame_node *nodes = flame->nodes.items;
	AUTO_VEC u32_vec path = { 0 };
	VEC_EACH(leaf, &flame->nodes) {
		if (!leaf->samples)
			continue;
		for (ptrdiff_t node = leaf - nodes; node != NO_FRAME; node = nodes[node].parent)
			vec_push(&path, nodes[node].label);
		while (path.count) {
			fputs(flame->labels.items[path.items[--path.count]], out);
			fputc(path.count ? ';' : ' ', out);
		}
		fprintf(out, "%" PRIu64 "\n", leaf->samples);
	}
}

static void add(struct report *report, struct incident **incident)
{
	CLEANUP(flame_free) struct flame flame = { 0 };
	flame_add_tree(&flame, &(*incident)->tree);
	print_flame(report->out, &flame);
}

static void print_recordings(struct report *report, const recording_vec *recordings)
{
	CLEANUP(flame_free) struct flame flame = { 0 };
	flame_add_recordings(&flame, recordings);
	print_flame(report->out, &flame);
}

const struct format folded_format = {
	.name = "folded",
	.add = add,
	.print_recordings = print_recordings,
	.lacks_provenance = true,
};
