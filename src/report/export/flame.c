#include "report/export/flame.h"

void flame_free(struct flame *flame)
{
	strings_free(&flame->labels);
	vec_free(&flame->nodes);
	map_free(&flame->node_of_step);
	map_free(&flame->label_of_text);
}

// Takes the text.
static uint32_t add_label(struct flame *flame, char *text)
{
	AUTO_FREE char *label = text;
	return map_intern(&flame->label_of_text, hash_mix_text(0, label), &flame->labels,
			  take(&label));
}

static int32_t add_node(struct flame *flame, int32_t parent, uint32_t label, uint64_t samples)
{
	size_t node = map_intern(&flame->node_of_step, (uint64_t)(parent + 1) << 32 | label,
				 &flame->nodes, { parent, label });
	flame->nodes.items[node].samples += samples;
	return (int32_t)node;
}

void flame_add_tree(struct flame *flame, const struct call_tree *tree)
{
	AUTO_FREE int32_t *nodes = xcalloc(tree->frames.count, sizeof(*nodes));
	for (size_t i = 0; i < tree->frames.count; i++) {
		const struct frame *frame = &tree->frames.items[i];
		nodes[i] = add_node(
			flame, frame->parent == NO_FRAME ? NO_FRAME : nodes[frame->parent],
			add_label(flame, call_tree_label(tree, (int32_t)i)), frame->samples);
	}
}

static void add_recording(struct flame *flame, const struct recording *recording, int32_t root)
{
	AUTO_FREE uint32_t *labels = xcalloc(recording->functions.count, sizeof(*labels));
	for (size_t i = 0; i < recording->functions.count; i++)
		labels[i] = add_label(flame, call_tree_label(&recording->names, (int32_t)i));
	AUTO_FREE int32_t *nodes = xcalloc(recording->calls.count, sizeof(*nodes));
	VEC_EACH(call, &recording->calls)
		nodes[call - recording->calls.items] =
			add_node(flame, call->parent == NO_FRAME ? root : nodes[call->parent],
				 labels[call->function], call->self.samples);
}

void flame_add_recordings(struct flame *flame, const recording_vec *recordings)
{
	bool has_several_events = false;
	VEC_EACH(recording, recordings)
		has_several_events |= strcmp((*recording)->event, recordings->items[0]->event) != 0;
	VEC_EACH(recording, recordings) {
		int32_t root = NO_FRAME;
		if (has_several_events)
			root = add_node(flame, root, add_label(flame, xstrdup((*recording)->event)),
					0);
		add_recording(flame, *recording, root);
	}
}
