#include "guard/inspect/samples.h"

// Past this, a new branch counts for its deepest known caller.
enum { MOST_NODES = 2000 };

void samples_free(struct samples *samples)
{
	vec_free(&samples->nodes);
	map_free(&samples->index);
}

static uint64_t key_of(int32_t parent, const struct stack_frame *frame, bool is_whole)
{
	uint64_t context = hash_mix(is_whole + 1, parent + 1);
	return hash_mix(hash_mix(context, (uintptr_t)frame->file), frame->function);
}

// A majority vote.
static void vote_for_line(struct sample_node *node, uint64_t line, int64_t weight_ns)
{
	node->line_lead_ns += line == node->frame.address ? weight_ns : -weight_ns;
	if (node->line_lead_ns >= 0)
		return;
	node->frame.address = line;
	node->line_lead_ns = -node->line_lead_ns;
}

int32_t samples_add(struct samples *samples, const struct stack *stack, enum sample_kind kind,
		    int64_t weight_ns)
{
	int32_t node = NO_FRAME;
	for (size_t i = stack->count; i--;) {
		const struct stack_frame *frame = &stack->frames[i];
		uint64_t key = key_of(node, frame, stack->is_whole);
		if (!map_get(&samples->index, key)) {
			if (samples->nodes.count == MOST_NODES)
				break;
			vec_push(&samples->nodes, { node, *frame, stack->is_whole });
			*map_at(&samples->index, key) = samples->nodes.count;
		}
		node = (int32_t)map_get(&samples->index, key) - 1;
		struct sample_node *passed = &samples->nodes.items[node];
		if (frame->name)
			vote_for_line(passed, frame->address, weight_ns);
		if (weight_ns && stack->is_whole) {
			passed->visits +=
				!passed->visits || passed->last_sample != samples->whole_count;
			passed->last_sample = samples->whole_count + 1;
		}
	}
	if (node != NO_FRAME && weight_ns) {
		samples->nodes.items[node].count++;
		samples->nodes.items[node].weight_ns[kind] += weight_ns;
		samples->count++;
		samples->whole_count += stack->is_whole;
	}
	return node;
}

static uint32_t export_module(struct mapped_file *file, struct call_tree *tree, file_vec *files)
{
	for (uint32_t i = 0; i < files->count; i++)
		if (files->items[i] == file)
			return i;
	vec_push(files, file);
	vec_push(&tree->modules,
		 { xstrdup(file->path), file->image ? file->image->id : (struct module_id){ 0 } });
	return files->count - 1;
}

// A stack that ends early cannot be placed among the others. A few such are left out.
static bool is_counted(const struct samples *samples, const struct sample_node *node)
{
	return node->is_whole || 2 * samples->whole_count < samples->count;
}

double samples_share_where(const struct samples *samples, frame_test *test, void *context)
{
	AUTO_FREE bool *is_beneath = xcalloc(samples->nodes.count, sizeof(*is_beneath));
	int64_t beneath_ns = 0, total_ns = 0;
	for (size_t i = 0; i < samples->nodes.count; i++) {
		const struct sample_node *node = &samples->nodes.items[i];
		is_beneath[i] = (node->parent != NO_FRAME && is_beneath[node->parent]) ||
				test(&node->frame, context);
		if (!is_counted(samples, node))
			continue;
		int64_t own_ns = node->weight_ns[SAMPLE_RUNNING] + node->weight_ns[SAMPLE_WAITING];
		total_ns += own_ns;
		beneath_ns += is_beneath[i] ? own_ns : 0;
	}
	return (double)beneath_ns / (double)MAX(total_ns, 1);
}

struct function_set {
	const struct profile *profile;
	const u64_vec *keys;
};

static bool is_in_set(const struct stack_frame *frame, void *context)
{
	const struct function_set *set = context;
	struct location start = { profile_find_module(set->profile, &frame->file->id),
				  frame->function };
	return u64_set_has(set->keys, location_key(start));
}

double samples_share_beneath(const struct samples *samples, const struct profile *profile,
			     const u64_vec *functions)
{
	return samples_share_where(samples, is_in_set,
				   &(struct function_set){ profile, functions });
}

void samples_export(const struct samples *samples, const int64_t time_ns[SAMPLE_KINDS],
		    struct call_tree *tree, file_vec *files)
{
	double totals[SAMPLE_KINDS] = { 0 };
	VEC_EACH(node, &samples->nodes)
		for (int kind = 0; kind < SAMPLE_KINDS && is_counted(samples, node); kind++)
			totals[kind] += (double)node->weight_ns[kind];
	VEC_EACH(node, &samples->nodes) {
		struct frame *frame = vec_push(
			&tree->frames, { node->parent, export_module(node->frame.file, tree, files),
					 node->frame.function, node->frame.address });
		for (int kind = 0; kind < SAMPLE_KINDS && is_counted(samples, node); kind++)
			if (node->weight_ns[kind])
				frame->self_ns +=
					1 + (int64_t)((double)MAX(time_ns[kind], 0) *
						      (double)node->weight_ns[kind] / totals[kind]);
		if (node->frame.name) {
			frame->name = xstrdup(node->frame.name);
			frame->line = (int32_t)node->frame.address ?: NO_LINE;
		}
		frame->visits = node->visits;
		frame->samples = frame->self_ns ? node->count : 0;
	}
}
