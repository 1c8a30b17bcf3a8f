#include "guard/learn/type/shapes.h"

#include "abi/cutter.h"

enum { MOST_STORED_PATHS = 24 << 20 };

struct node_state {
	uint32_t path, parent_path; // As of its latest call.
	uint32_t last_child;
	uint8_t marker; // Its number among all loops', plus one; or 0.
	uint8_t marker_loop;
	bool is_top; // Paths start afresh here.
};

// The cutter's host.
struct shaper {
	struct cutter cutter; // First, so that a pointer to it is one to us.
	struct cutter_process process;
	const struct traces *traces;
	const struct loops *loops;
	uint64_t idle_calls;
	uint32_t node, marker_node;
	struct idle_rule idle;
	bool found_rule;
	pid_t pid;
	// Threads are cut one after another, but a loop starts for a whole process. So this has,
	// for each process and loop, the complement of the arrival of the span that started it.
	struct map starts;

	struct shapes *out;
	struct node_state *nodes;
	struct map paths, shapes;
	u32_vec path_stamps; // The last unit that took each path.
	u32_vec path_calls;  // How often that unit took it.
	size_t stored_paths;

	// The current unit.
	uint32_t serial;
	bool is_open, began_at_wait, took_request;
	uint32_t calls;
	double ticks;
	uint64_t hash;
	u32_vec taken;
};

struct call {
	const struct span *span;
	enum libc_call which;
};

static void mark_nodes(struct shaper *shaper)
{
	const struct node *nodes = shaper->traces->nodes.items;
	for (uint32_t i = 1; i < shaper->traces->nodes.count; i++) {
		struct node_state *state = &shaper->nodes[i];
		size_t earlier_markers = 0;
		VEC_EACH(loop, &shaper->loops->found) {
			int marker = loop_find_marker(loop, shaper->traces, i);
			if (marker >= 0 && !state->marker) {
				state->marker = earlier_markers + marker + 1;
				state->marker_loop = loop - shaper->loops->found.items;
			}
			earlier_markers += loop->profile.markers.count;
			state->is_top |=
				marker >= 0 || nodes[nodes[i].parent].function == loop->function;
		}
	}
}

static struct shape *find_shape(struct shaper *shaper)
{
	uint64_t key = hash_mix(shaper->hash, shaper->cutter.loop);
	uint64_t known = map_get(&shaper->shapes, key);
	if (known)
		return &shaper->out->shapes.items[known - 1];
	if (shaper->stored_paths > MOST_STORED_PATHS)
		return NULL;
	struct shape *shape =
		vec_push(&shaper->out->shapes, { .loop = shaper->cutter.loop, .is_edge = true });
	shape->paths.items = xcopy(shaper->taken.items, shaper->taken.count * sizeof(uint32_t));
	shape->paths.count = shape->paths.capacity = shaper->taken.count;
	u32_vec_make_set(&shape->paths);
	shape->path_calls = xcalloc(shape->paths.count, sizeof(uint32_t));
	shaper->stored_paths += shaper->taken.count;
	*map_at(&shaper->shapes, key) = shaper->out->shapes.count;
	return shape;
}

static void end_unit(struct shaper *shaper, bool at_wait)
{
	struct shape *shape = shaper->is_open && shaper->taken.count ? find_shape(shaper) : NULL;
	shaper->is_open = false;
	if (!shape)
		return;
	shape->count++;
	for (size_t i = 0; i < shape->paths.count; i++)
		shape->path_calls[i] += shaper->path_calls.items[shape->paths.items[i]];
	shape->calls += shaper->calls;
	shape->took_request |= shaper->took_request;
	shape->is_edge &= at_wait != shaper->began_at_wait && !shaper->took_request;
	vec_push(&shaper->out->units, { shape - shaper->out->shapes.items, (float)shaper->ticks });
}

// A trace keeps no addresses, so depth stands in.
static uintptr_t position(const struct shaper *shaper)
{
	return UINT16_MAX - shaper->traces->nodes.items[shaper->node].depth;
}

static struct cutter_process *host_process(struct cutter *cutter)
{
	return &((struct shaper *)cutter)->process;
}

static bool host_in_unit(const struct cutter *cutter)
{
	return ((const struct shaper *)cutter)->is_open;
}

// A tail call keeps the marker's return address, and so its site.
static bool host_in_marker(const struct cutter *cutter, uintptr_t sp)
{
	const struct shaper *shaper = (const struct shaper *)cutter;
	return sp < cutter->marker_sp &&
	       traces_passes_site(shaper->traces, shaper->node, shaper->marker_node);
}

static bool host_can_time_units(struct cutter *cutter)
{
	return true;
}

static void host_begin_unit(struct cutter *cutter, unsigned loop, bool at_marker)
{
	struct shaper *shaper = (struct shaper *)cutter;
	end_unit(shaper, false);
	shaper->serial++;
	shaper->is_open = true;
	shaper->began_at_wait = !at_marker;
	shaper->took_request = false;
	shaper->calls = shaper->taken.count = shaper->hash = 0;
	shaper->ticks = 0;
}

static void host_end_unit(struct cutter *cutter, const struct call *wait, uintptr_t sp)
{
	struct shaper *shaper = (struct shaper *)cutter;
	end_unit(shaper, shaper->found_rule);
}

static bool host_may_block(const struct call *wait)
{
	return wait->span->outcome & OUTCOME_MAY_BLOCK;
}

static const struct idle_rule *host_find_rule(struct cutter *cutter, const struct call *wait)
{
	struct shaper *shaper = (struct shaper *)cutter;
	bool is_for_terminal = (wait->span->outcome & OUTCOME_TERMINAL) && host_may_block(wait);
	VEC_EACH(loop, &shaper->loops->found) {
		VEC_EACH(rule, &loop->profile.waits) {
			shaper->idle = (struct idle_rule){ loop - shaper->loops->found.items,
							   rule->starts_unit };
			shaper->found_rule =
				rule->frame_count
					? loop_wait_matches(rule, shaper->traces, wait->span->event)
					: is_for_terminal;
			if (shaper->found_rule)
				return &shaper->idle;
		}
	}
	return NULL;
}

static bool host_waits_for_pipe(const struct call *wait, unsigned latest_count)
{
	return wait->span->outcome >> OUTCOME_PIPES_SHIFT & ((1U << latest_count) - 1);
}

static struct wait_source host_source(const struct call *wait)
{
	uint32_t argument = wait->span->outcome >> OUTCOME_FD_SHIFT;
	// Where the trace does not give it, no two waits are taken to have one source.
	return (struct wait_source){ argument ?: ~wait->span->arrival, wait->which };
}

// A trace does not show what was closed.
static bool host_has_hung_up(struct cutter *cutter)
{
	return false;
}

static bool host_waits_for_client(struct cutter *cutter, const struct call *wait)
{
	return wait->span->outcome & OUTCOME_CLIENT;
}

static uint32_t find_path(struct shaper *shaper, uint32_t index)
{
	const struct node *node = &shaper->traces->nodes.items[index];
	struct node_state *state = &shaper->nodes[index], *parent = &shaper->nodes[node->parent];
	bool is_tail = !node->is_called &&
		       shaper->traces->nodes.items[parent->last_child].site == node->site &&
		       parent->last_child != index;
	uint32_t above = state->is_top ? 0 : parent->path;
	if (is_tail)
		above = shaper->nodes[parent->last_child].path;
	parent->last_child = index;
	if (LIKELY(state->path && state->parent_path == above))
		return state->path;

	uint64_t *path = map_at(&shaper->paths, (uint64_t)above << 32 | node->function);
	if (!*path) {
		*path = shaper->out->paths.count;
		vec_push(&shaper->out->paths,
			 { above, node->function,
			   !is_tail && catalog_is_indirect_call(shaper->traces->catalog,
								node->returns_to) });
		vec_extend(&shaper->path_stamps, 1);
		vec_extend(&shaper->path_calls, 1);
	}
	state->parent_path = above;
	return state->path = *path;
}

static void take_call(struct shaper *shaper, uint32_t node, double ticks)
{
	const struct node_state *state = &shaper->nodes[node];
	shaper->node = node;
	if (state->marker && cutter_pass_marker(&shaper->cutter, state->marker - 1,
						state->marker_loop, position(shaper)))
		shaper->marker_node = node;
	uint32_t path = find_path(shaper, node);
	if (!shaper->is_open)
		return;
	shaper->calls++;
	shaper->ticks += ticks;
	if (shaper->path_stamps.items[path] != shaper->serial) {
		shaper->path_stamps.items[path] = shaper->serial;
		shaper->hash += hash_mix(hash_mix(1, path), 0);
		vec_push(&shaper->taken, path);
		shaper->path_calls.items[path] = 0;
	}
	shaper->path_calls.items[path]++;
}

static uint64_t start_key(const struct shaper *shaper, unsigned loop)
{
	return (uint64_t)shaper->pid * MAX_LOOPS + loop;
}

static void take_wait(struct shaper *shaper, const struct span *span, enum libc_call call)
{
	const struct idle_rule *idle =
		cutter_before_wait(&shaper->cutter, &(struct call){ span, call }, position(shaper));
	if (!idle || !idle->starts_unit)
		return;
	cutter_after_wait(&shaper->cutter, idle->loop, position(shaper));
	if (shaper->process.has_started[idle->loop]) {
		uint64_t *start = map_at(&shaper->starts, start_key(shaper, idle->loop));
		*start = MAX(*start, ~(uint64_t)span->arrival);
	}
}

static void take_event(struct shaper *shaper, const struct span *span)
{
	enum libc_call call = node_call(&shaper->traces->nodes.items[span->event]);
	shaper->node = span->event;
	if (span->outcome & OUTCOME_ENDED) {
		if (cutter_exit_ends_unit(&shaper->cutter, call == CALL_exit))
			end_unit(shaper, shaper->began_at_wait);
	} else if (shaper->idle_calls & call_bit(call)) {
		take_wait(shaper, span, call);
	}
	shaper->took_request |= outcome_is_request(span->outcome);
}

static void take_span(struct shaper *shaper, const struct span *span)
{
	shaper->is_open &= !span->follows_gap;
	// Only a span's ends have times, so its calls share the time between them evenly.
	double ticks = span->busy_ticks / (double)MAX(span->call_count, 1);
	const uint32_t *calls = span_calls(shaper->traces, span);
	for (uint32_t i = 0; i < span->call_count; i++) {
		if (calls[i] == OPENED_PIPE)
			cutter_note_pipe(&shaper->cutter);
		else
			take_call(shaper, calls[i], ticks);
	}
	shaper->ticks += span->call_count ? 0 : ticks;
	take_event(shaper, span);
}

static void cut_stream(struct shaper *shaper, const struct stream *stream)
{
	shaper->is_open = false;
	shaper->pid = stream->pid;
	shaper->cutter = (struct cutter){ 0 };
	shaper->process = (struct cutter_process){ 0 };
	for (unsigned i = 0; i < shaper->loops->found.count; i++)
		cutter_add_loop(&shaper->process, i, shaper->loops->found.items[i].profile.rule);
	VEC_EACH(span, &stream->spans) {
		for (unsigned i = 0; i < shaper->loops->found.count; i++)
			shaper->process.has_started[i] =
				shaper->process.has_started[i] ||
				~map_get(&shaper->starts, start_key(shaper, i)) <= span->arrival;
		take_span(shaper, span);
	}
}

struct shapes shapes_cut(const struct traces *traces, const struct loops *loops)
{
	struct shapes out = { traces->catalog, loops->found.count };
	AUTO_FREE struct node_state *nodes = xcalloc(traces->nodes.count, sizeof(*nodes));
	struct shaper shaper = { .traces = traces, .loops = loops, .out = &out, .nodes = nodes };
	vec_extend(&out.paths, 1);
	vec_extend(&shaper.path_stamps, 1);
	vec_extend(&shaper.path_calls, 1);
	mark_nodes(&shaper);
	VEC_EACH(loop, &loops->found)
		shaper.idle_calls |= profile_idle_calls(&loop->profile);
	VEC_EACH(stream, &traces->streams)
		if (loops->found.count && stream->executable == loops->executable)
			cut_stream(&shaper, stream);
	map_free(&shaper.starts);
	map_free(&shaper.paths);
	map_free(&shaper.shapes);
	vec_free(&shaper.path_stamps);
	vec_free(&shaper.path_calls);
	vec_free(&shaper.taken);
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
}
