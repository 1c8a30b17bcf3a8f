#include "guard/learn/shapes.h"

enum { MOST_STORED_PATHS = 24 << 20 };

struct node_state {
	uint32_t path, parent_path; // As of its latest call.
	uint32_t last_child;
	uint8_t marker_loop; // Plus one, if it starts a unit.
	bool is_top;	     // Paths start afresh here.
	bool is_in_unit;     // It is a marker's call, or lies beneath one.
	// The rest is for events.
	bool is_classified;
	const struct wait_rule *idle;
	uint8_t idle_loop;
};

struct cutter {
	const struct traces *traces;
	const struct loops *loops;
	struct shapes *out;
	struct node_state *nodes;
	struct map paths, shapes;
	u32_vec path_stamps; // The last unit that took each path.
	u32_vec path_calls;  // How often that unit took it.
	size_t stored_paths;
	bool loop_started[MAX_LOOPS];

	// The current unit.
	uint32_t serial;
	bool is_open, began_at_wait, took_request;
	uint32_t loop, calls;
	double ticks;
	uint64_t hash;
	u32_vec taken;
};

static bool starts_unit(const struct loop *loop, const struct node *node, bool is_in_unit)
{
	VEC_EACH(marker, &loop->markers) {
		bool is_at_site =
			location_key(marker->returns_to) == location_key(node->returns_to);
		if ((loop->rule.by_hand ? !is_in_unit : is_at_site) &&
		    u32_set_has(&marker->callees, node->function))
			return true;
	}
	return false;
}

static void mark_nodes(struct cutter *cutter)
{
	const struct node *nodes = cutter->traces->nodes.items;
	for (size_t i = 1; i < cutter->traces->nodes.count; i++) {
		struct node_state *state = &cutter->nodes[i];
		state->is_in_unit = cutter->nodes[nodes[i].parent].is_in_unit;
		VEC_EACH(loop, &cutter->loops->found) {
			state->is_top |= nodes[nodes[i].parent].function == loop->function;
			if (!state->marker_loop && starts_unit(loop, &nodes[i], state->is_in_unit))
				state->marker_loop = loop - cutter->loops->found.items + 1;
		}
		state->is_in_unit |= state->marker_loop;
		state->is_top |= state->marker_loop;
	}
}

static bool wait_matches(const struct traces *traces, const struct wait_rule *rule,
			 const struct node *node)
{
	if (!rule->frame_count || rule->call != node_call(node))
		return false;
	for (unsigned i = 0; i < rule->frame_count; i++, node = &traces->nodes.items[node->parent])
		if (location_key(node->returns_to) != location_key(rule->frames[i].returns_to))
			return false;
	return true;
}

static const struct wait_rule *find_idle(struct cutter *cutter, const struct span *span,
					 uint32_t *loop_index)
{
	struct node_state *state = &cutter->nodes[span->event];
	VEC_EACH(loop, &cutter->loops->found) {
		VEC_EACH(rule, &loop->waits) {
			*loop_index = loop - cutter->loops->found.items;
			if (!rule->frame_count && (span->outcome & OUTCOME_TERMINAL) &&
			    (span->outcome & OUTCOME_MAY_BLOCK))
				return rule;
			if (!state->is_classified && !state->idle &&
			    wait_matches(cutter->traces, rule,
					 &cutter->traces->nodes.items[span->event])) {
				state->idle = rule;
				state->idle_loop = *loop_index;
			}
		}
	}
	state->is_classified = true;
	*loop_index = state->idle_loop;
	return state->idle;
}

static void end_unit(struct cutter *cutter, bool at_wait)
{
	struct shapes *out = cutter->out;
	bool was_open = cutter->is_open;
	cutter->is_open = false;
	if (!was_open || !cutter->taken.count)
		return;
	uint64_t key = hash_mix(cutter->hash, cutter->loop), known = map_get(&cutter->shapes, key);
	if (!known) {
		if (cutter->stored_paths > MOST_STORED_PATHS)
			return;
		struct shape *shape =
			vec_push(&out->shapes, { .loop = cutter->loop, .is_edge = true });
		shape->paths.items =
			xcopy(cutter->taken.items, cutter->taken.count * sizeof(uint32_t));
		shape->paths.count = shape->paths.capacity = cutter->taken.count;
		u32_vec_make_set(&shape->paths);
		shape->path_calls = xcalloc(shape->paths.count, sizeof(uint32_t));
		cutter->stored_paths += cutter->taken.count;
		known = *map_at(&cutter->shapes, key) = out->shapes.count;
	}
	struct shape *shape = &out->shapes.items[known - 1];
	shape->count++;
	for (size_t i = 0; i < shape->paths.count; i++)
		shape->path_calls[i] += cutter->path_calls.items[shape->paths.items[i]];
	shape->calls += cutter->calls;
	shape->took_request |= cutter->took_request;
	shape->is_edge &= at_wait != cutter->began_at_wait && !cutter->took_request;
	vec_push(&out->units, { known - 1, (float)cutter->ticks });
}

static void begin_unit(struct cutter *cutter, uint32_t loop, bool at_wait)
{
	cutter->serial++;
	cutter->is_open = cutter->loop_started[loop];
	cutter->began_at_wait = at_wait;
	cutter->took_request = false;
	cutter->loop = loop;
	cutter->calls = cutter->taken.count = cutter->hash = 0;
	cutter->ticks = 0;
}

static uint32_t find_path(struct cutter *cutter, uint32_t index)
{
	const struct node *node = &cutter->traces->nodes.items[index];
	struct node_state *state = &cutter->nodes[index], *parent = &cutter->nodes[node->parent];
	bool is_tail = !node->is_called &&
		       cutter->traces->nodes.items[parent->last_child].site == node->site &&
		       parent->last_child != index;
	uint32_t above = state->is_top ? 0 : parent->path;
	if (is_tail)
		above = cutter->nodes[parent->last_child].path;
	parent->last_child = index;
	if (LIKELY(state->path && state->parent_path == above))
		return state->path;

	uint64_t *path = map_at(&cutter->paths, (uint64_t)above << 32 | node->function);
	if (!*path) {
		*path = cutter->out->paths.count;
		vec_push(&cutter->out->paths,
			 { above, node->function,
			   !is_tail && catalog_is_indirect_call(cutter->traces->catalog,
								node->returns_to) });
		vec_extend(&cutter->path_stamps, 1);
		vec_extend(&cutter->path_calls, 1);
	}
	state->parent_path = above;
	return state->path = *path;
}

static void take_call(struct cutter *cutter, uint32_t node, double ticks)
{
	const struct node_state *state = &cutter->nodes[node];
	if (state->marker_loop) {
		end_unit(cutter, false);
		begin_unit(cutter, state->marker_loop - 1, false);
	} else if (!state->is_in_unit && cutter->loops->found.items->rule.by_hand) {
		end_unit(cutter, false);
	}
	uint32_t path = find_path(cutter, node);
	if (!cutter->is_open)
		return;
	cutter->calls++;
	cutter->ticks += ticks;
	cutter->out->function_calls[cutter->out->paths.items[path].function]++;
	if (cutter->path_stamps.items[path] != cutter->serial) {
		cutter->path_stamps.items[path] = cutter->serial;
		cutter->hash += hash_mix(hash_mix(1, path), 0);
		vec_push(&cutter->taken, path);
		cutter->path_calls.items[path] = 0;
	}
	cutter->path_calls.items[path]++;
}

static void take_event(struct cutter *cutter, const struct span *span)
{
	uint32_t loop;
	const struct wait_rule *idle = find_idle(cutter, span, &loop);
	const struct loop_rule *rule = &cutter->loops->found.items[cutter->loop].rule;
	if (span->outcome & OUTCOME_ENDED) {
		bool is_shut_down =
			node_call(&cutter->traces->nodes.items[span->event]) == CALL_exit &&
			!rule->one_shot;
		if (!is_shut_down)
			end_unit(cutter, cutter->began_at_wait);
	} else if (idle) {
		end_unit(cutter, true);
		cutter->loop_started[loop] |= span->outcome & OUTCOME_MAY_BLOCK;
		if (idle->starts_unit)
			begin_unit(cutter, loop, true);
	} else if (rule->is_contained && !cutter->nodes[span->event].is_in_unit) {
		end_unit(cutter, false);
	}
	cutter->took_request |= outcome_is_request(span->outcome);
}

static void cut_stream(struct cutter *cutter, const struct stream *stream)
{
	cutter->is_open = false;
	for (size_t i = 0; i < cutter->loops->found.count; i++)
		cutter->loop_started[i] = !cutter->loops->found.items[i].rule.starts_at_wait;
	VEC_EACH(span, &stream->spans) {
		cutter->is_open &= !span->follows_gap;
		// Only a span's ends have times, so its calls share the time between them evenly.
		double ticks = span->busy_ticks / (double)MAX(span->call_count, 1);
		for (uint32_t i = 0; i < span->call_count; i++)
			take_call(cutter, cutter->traces->calls.items[span->first_call + i], ticks);
		cutter->ticks += span->call_count ? 0 : ticks;
		take_event(cutter, span);
	}
}

struct shapes shapes_cut(const struct traces *traces, const struct loops *loops)
{
	struct shapes out = { .function_count = traces->catalog->function_count };
	out.function_calls = xcalloc(out.function_count, sizeof(*out.function_calls));
	AUTO_FREE struct node_state *nodes = xcalloc(traces->nodes.count, sizeof(*nodes));
	struct cutter cutter = { .traces = traces, .loops = loops, .out = &out, .nodes = nodes };
	vec_extend(&out.paths, 1);
	vec_extend(&cutter.path_stamps, 1);
	vec_extend(&cutter.path_calls, 1);
	mark_nodes(&cutter);
	VEC_EACH(stream, &traces->streams)
		if (loops->found.count && stream->executable == loops->executable)
			cut_stream(&cutter, stream);
	map_free(&cutter.paths);
	map_free(&cutter.shapes);
	vec_free(&cutter.path_stamps);
	vec_free(&cutter.path_calls);
	vec_free(&cutter.taken);
	return out;
}

void shapes_free(struct shapes *shapes)
{
	VEC_EACH(shape, &shapes->shapes) {
		vec_free(&shape->paths);
		free(shape->path_calls);
	}
	vec_free(&shapes->shapes);
	vec_free(&shapes->paths);
	vec_free(&shapes->units);
	free(shapes->function_calls);
}
