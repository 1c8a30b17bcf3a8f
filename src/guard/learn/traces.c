#include "guard/learn/traces.h"

enum { MOST_NODES = 1 << 20 };

struct loaded_module {
	uint64_t bias;
	uint32_t module;
};

struct trace_reader {
	struct traces *traces;
	size_t stream; // Its index plus one, once it has a span.
	pid_t pid, tid;
	bool has_polled, has_blocked;
	bool saw_unknown_caller;	   // In the latest span.
	VEC(struct loaded_module) modules; // By bias.
	uint32_t executable;
	enum trace_tag part; // Of the span: TAG_OPEN, TAG_RESUME or TAG_CLOSE; else 0.
	struct span span;
	uint32_t depth;
	struct {
		uint32_t node, sp;
	} stack[TRACE_DEPTH + 2];
};

void traces_init(struct traces *traces, struct catalog *catalog)
{
	*traces = (struct traces){ .catalog = catalog, .site_count = 1 };
	vec_push(&traces->nodes, { .function = TAG_EVENT - 1 });
}

void traces_free(struct traces *traces)
{
	VEC_EACH(stream, &traces->streams)
		vec_free(&stream->spans);
	vec_free(&traces->streams);
	vec_free(&traces->nodes);
	vec_free(&traces->calls);
	map_free(&traces->functions);
	map_free(&traces->by_address);
	map_free(&traces->by_location);
	map_free(&traces->sites);
}

void traces_keep(struct traces *traces)
{
	traces->kept_calls = traces->calls.count;
	VEC_EACH(stream, &traces->streams)
		stream->kept_spans = stream->spans.count;
}

void traces_drop_unkept(struct traces *traces)
{
	traces->calls.count = traces->kept_calls;
	VEC_EACH(stream, &traces->streams) {
		traces->span_count -= stream->spans.count - stream->kept_spans;
		stream->has_gap |= stream->spans.count > stream->kept_spans;
		stream->spans.count = stream->kept_spans;
	}
}

bool traces_passes_site(const struct traces *traces, uint32_t node, uint32_t called)
{
	const struct node *nodes = traces->nodes.items;
	while (nodes[node].depth > nodes[called].depth)
		node = nodes[node].parent;
	return nodes[node].site == nodes[called].site;
}

bool traces_is_under(const struct traces *traces, uint32_t node, uint32_t ancestor)
{
	while (node > ancestor)
		node = traces->nodes.items[node].parent;
	return node == ancestor;
}

struct trace_reader *trace_reader_new(struct traces *traces, pid_t pid, pid_t tid)
{
	struct trace_reader *reader = xcalloc(1, sizeof(*reader));
	reader->traces = traces;
	reader->pid = pid;
	reader->tid = tid;
	return reader;
}

void trace_reader_free(struct trace_reader *reader)
{
	if (reader)
		vec_free(&reader->modules);
	free(reader);
}

static void note_module(struct trace_reader *reader, uint64_t bias, uint32_t module)
{
	if (module >= reader->traces->catalog->modules.count || reader->modules.count > MAX_MODULES)
		return;
	if (!reader->modules.count)
		reader->executable = module;
	struct loaded_module *known = vec_find_floor(&reader->modules, bias);
	if (known && known->bias == bias) {
		known->module = module;
	} else {
		vec_push(&reader->modules, { bias, module });
		vec_sort(&reader->modules, compare_u64);
	}
}

static struct location locate(const struct trace_reader *reader, uint64_t address)
{
	const struct loaded_module *loaded = vec_find_floor(&reader->modules, address);
	if (!loaded || !image_is_code(reader->traces->catalog->modules.items[loaded->module].image,
				      address - loaded->bias))
		return (struct location){ NO_MODULE };
	return (struct location){ loaded->module, address - loaded->bias };
}

// A caller that pushes arguments calls from a lower sp than before, so its last callee still looks
// live. The return address says who is really calling.
static uint32_t true_parent(const struct traces *traces, uint32_t top, struct location returns_to)
{
	uint32_t caller = catalog_caller(traces->catalog, returns_to);
	for (uint32_t node = top, steps = 0; node && steps < 4;
	     node = traces->nodes.items[node].parent, steps++)
		if (traces->nodes.items[node].function == caller)
			return node;
	return top;
}

uint32_t traces_add_node(struct traces *traces, uint32_t parent, uint32_t function,
			 struct location returns_to)
{
	if (traces->nodes.count >= MOST_NODES)
		return 0;
	uint64_t site_key = hash_mix(hash_mix(0, parent), location_key(returns_to));
	uint64_t *node = map_at(&traces->by_location, hash_mix(site_key, function));
	if (!*node) {
		uint64_t *site = map_at(&traces->sites, site_key);
		*site = *site ?: traces->site_count++;
		*node = traces->nodes.count;
		vec_push(&traces->nodes, { parent, function, *site, returns_to,
					   .depth = traces->nodes.items[parent].depth + 1 });
		if (function < TAG_EVENT)
			*map_at(&traces->functions, function) = true;
	}
	return *node;
}

static uint32_t find_node(struct trace_reader *reader, uint32_t top,
			  const struct trace_record *record)
{
	struct traces *traces = reader->traces;
	uint64_t by_address =
		hash_mix(hash_mix(0, (uint64_t)top << 32 | record->tag), record->value);
	uint32_t known = map_get(&traces->by_address, by_address);
	if (LIKELY(known) || traces->nodes.count >= MOST_NODES)
		return known;

	// Processes with different address layouts must still share nodes.
	struct location returns_to = locate(reader, record->value);
	uint32_t node = traces_add_node(traces, true_parent(traces, top, returns_to), record->tag,
					returns_to);
	// The caller may yet turn out to be in a module that was loaded during this span.
	if (returns_to.module != NO_MODULE && traces->by_address.count < (size_t)2 * MOST_NODES)
		*map_at(&traces->by_address, by_address) = node;
	return node;
}

static uint32_t push_frame(struct trace_reader *reader, const struct trace_record *record)
{
	while (reader->depth && (int32_t)(reader->stack[reader->depth].sp - record->extra) <= 0)
		reader->depth--;
	uint32_t index = reader->depth <= TRACE_DEPTH
				 ? find_node(reader, reader->stack[reader->depth].node, record)
				 : 0;
	if (!index)
		return 0;
	struct node *node = &reader->traces->nodes.items[index];
	reader->depth = MIN(node->depth, reader->depth + 1);
	reader->stack[reader->depth].node = index;
	reader->stack[reader->depth].sp = record->extra;
	if (reader->part == TAG_CLOSE) {
		uint32_t size = reader->stack[reader->depth - 1].sp - record->extra;
		node->frame_varies |= node->frame_size && node->frame_size != size;
		node->frame_size = size;
	}
	return index;
}

// A second entry from the same site is either the loop's next turn or a tail call by the first.
static void note_call(struct traces *traces, uint32_t index)
{
	struct node *nodes = traces->nodes.items, *node = &nodes[index];
	if (!node->is_called) {
		const struct node *previous = &nodes[nodes[node->parent].last_child];
		node->is_called =
			previous->site != node->site || node_is_event(previous) ||
			node_is_event(node) ||
			!catalog_may_tail_call(traces->catalog, previous->function, node->function);
	}
	nodes[node->parent].last_child = index;
	node->last_child = 0;
}

static bool add_call(struct trace_reader *reader, uint32_t node)
{
	if (reader->span.call_count == SPAN_CALLS)
		return false;
	vec_push(&reader->traces->calls, node);
	reader->span.call_count++;
	return true;
}

static void read_frame(struct trace_reader *reader, const struct trace_record *record)
{
	struct traces *traces = reader->traces;
	uint32_t node = push_frame(reader, record);
	if (!node)
		return;
	if (reader->part != TAG_RESUME) {
		traces->nodes.items[traces->nodes.items[node].parent].last_child = node;
	} else if (add_call(reader, node)) {
		note_call(traces, node);
		reader->saw_unknown_caller |=
			traces->nodes.items[node].returns_to.module == NO_MODULE;
	}
}

static void finish_span(struct trace_reader *reader, const struct trace_record *record)
{
	struct traces *traces = reader->traces;
	if (!reader->stream) {
		vec_push(&traces->streams,
			 { reader->executable, reader->pid, reader->pid == reader->tid });
		reader->stream = traces->streams.count;
	}
	reader->span.outcome = record->extra;
	reader->span.arrival = traces->span_count;
	reader->span.busy_ticks = (float)record->value;
	struct stream *stream = &traces->streams.items[reader->stream - 1];
	reader->span.follows_gap |= stream->has_gap;
	stream->has_gap = false;
	// The writer is not trusted to send only whole spans, and this one's start may be dropped.
	if (reader->span.first_call + reader->span.call_count > traces->calls.count)
		reader->span.first_call = reader->span.call_count = 0;
	vec_push(&stream->spans, reader->span);
	note_call(traces, reader->span.event);
	traces->span_count++;
	traces->request_count += outcome_is_request(record->extra);
	traces->wake_count += (record->extra & OUTCOME_WOKEN) != 0;
	bool polls = call_role(node_call(&traces->nodes.items[reader->span.event])) == ROLE_POLL;
	reader->has_polled |= polls;
	reader->has_blocked |=
		(record->extra & (OUTCOME_MAY_BLOCK | OUTCOME_OWN_FD)) == OUTCOME_MAY_BLOCK;
	traces->early_request_count +=
		outcome_is_request(record->extra) && reader->has_polled && !reader->has_blocked;
}

bool traces_allow_outcome(const struct traces *traces, uint32_t event, uint32_t outcome)
{
	const struct node *node = &traces->nodes.items[event];
	return node_is_event(node) && (call_can_wait(node_call(node)) || outcome == OUTCOME_ENDED);
}

static void read_record(struct trace_reader *reader, const struct trace_record *record)
{
	if (record->tag < reader->traces->catalog->function_count) {
		if (reader->part)
			read_frame(reader, record);
	} else if (record->tag - TAG_EVENT < CALL_COUNT && reader->part == TAG_CLOSE) {
		reader->span.event = push_frame(reader, record);
		reader->depth = 0; // An event is a leaf, whatever records follow it.
	} else if (record->tag == TAG_PIPE && reader->part == TAG_RESUME) {
		add_call(reader, OPENED_PIPE);
	} else if (record->tag == TAG_MODULE) {
		note_module(reader, record->value, record->extra);
		reader->saw_unknown_caller = false; // The modules had changed under that span.
	} else if (record->tag == TAG_OPEN && reader->modules.count) {
		reader->traces->jit_span_count += reader->saw_unknown_caller;
		reader->saw_unknown_caller = false;
		reader->span = (struct span){ .follows_gap = record->extra != 0 };
		reader->part = TAG_OPEN;
		reader->depth = 0;
	} else if (record->tag == TAG_RESUME && reader->part == TAG_OPEN) {
		reader->span.first_call = reader->traces->calls.count;
		reader->part = TAG_RESUME;
	} else if (record->tag == TAG_CLOSE && reader->part == TAG_RESUME) {
		reader->part = TAG_CLOSE;
		reader->depth = 0;
	} else if (record->tag == TAG_OUTCOME && reader->part == TAG_CLOSE) {
		if (traces_allow_outcome(reader->traces, reader->span.event, record->extra))
			finish_span(reader, record);
		reader->part = 0;
	}
}

void trace_reader_feed(struct trace_reader *reader, const struct trace_record *records,
		       size_t count)
{
	for (size_t i = 0; i < count; i++) {
		// A copy, because the writer could change the record between our check and our use.
		struct trace_record record = ((const volatile struct trace_record *)records)[i];
		read_record(reader, &record);
	}
}
