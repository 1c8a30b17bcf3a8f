#include "guard/learn/rhythm.h"

enum {
	FEW_SPANS = 32,
	SPINNING_READS = 50, // Fewer in a row may be of as many idle connections.
	MEASURED_SPINS = 3,
};

void rhythm_init(struct rhythm *rhythm, const struct traces *traces)
{
	*rhythm = (struct rhythm){
		.traces = traces,
		.nodes = xcalloc(traces->nodes.count, sizeof(*rhythm->nodes)),
		.sites = xcalloc(traces->site_count, sizeof(*rhythm->sites)),
	};
}

void rhythm_free(struct rhythm *rhythm)
{
	free(rhythm->nodes);
	free(rhythm->sites);
	vec_free(&rhythm->touched_nodes);
	vec_free(&rhythm->touched_sites);
}

static void reset(struct rhythm *rhythm)
{
	VEC_EACH(node, &rhythm->touched_nodes)
		rhythm->nodes[*node] = (struct node_rhythm){ 0 };
	VEC_EACH(site, &rhythm->touched_sites)
		rhythm->sites[*site] = (struct site_rhythm){ 0 };
	rhythm->nodes[0] = (struct node_rhythm){ 0 };
	rhythm->touched_nodes.count = rhythm->touched_sites.count = 0;
	rhythm->length = rhythm->request_count = 0;
}

// With its ancestors, whose calls may have fallen into a gap or have been the parent process's.
static void touch(struct rhythm *rhythm, uint32_t index)
{
	while (index && !rhythm->nodes[index].is_touched) {
		const struct node *node = &rhythm->traces->nodes.items[index];
		struct site_rhythm *site = &rhythm->sites[node->site];
		rhythm->nodes[index].is_touched = true;
		rhythm->nodes[index].fresh_depth = UINT16_MAX;
		vec_push(&rhythm->touched_nodes, index);
		if (!site->node)
			vec_push(&rhythm->touched_sites, node->site);
		if (!site->node || node->is_called)
			site->node = index;
		site->callees += node->is_called;
		index = node->parent;
	}
}

static void note_call(struct rhythm *rhythm, uint32_t index)
{
	const struct node *node = &rhythm->traces->nodes.items[index];
	struct site_rhythm *site = &rhythm->sites[node->site];
	uint64_t now = ++rhythm->length;
	touch(rhythm, index);
	rhythm->nodes[index].weight++;
	rhythm->nodes[index].calls++;
	rhythm->nodes[index].entered = now;
	if (!node->is_called)
		return;
	if (site->last_call > rhythm->nodes[node->parent].entered) {
		site->repeats++;
		site->covered += now - site->last_call;
	}
	if (!site->calls)
		site->first_call = now;
	site->calls++;
	site->last_call = now;
}

static void note_event(struct rhythm *rhythm, const struct span *span, bool spins,
		       uint64_t last_request)
{
	const struct node *nodes = rhythm->traces->nodes.items;
	struct node_rhythm *event = &rhythm->nodes[span->event];
	bool is_request = outcome_is_request(span->outcome);
	bool is_wait = call_role(node_call(&nodes[span->event])) != ROLE_INPUT ||
		       (span->outcome & OUTCOME_MAY_BLOCK) || spins;
	event->count++;
	event->woken += (span->outcome & OUTCOME_WOKEN) != 0;
	event->outcomes |= span->outcome;
	event->is_wait |= is_wait;
	event->is_request |= is_request;
	for (uint32_t index = span->event; index; index = nodes[index].parent) {
		struct site_rhythm *site = &rhythm->sites[nodes[index].site];
		site->hits += site->last_hit <= site->last_call;
		site->last_hit = rhythm->length + 1;
		site->reaches_request |= is_request;
		site->reaches_wait |= is_wait;
		if (last_request <= site->last_call)
			event->fresh_depth = MIN(event->fresh_depth, nodes[index].depth);
	}
}

static void add_up_weights(struct rhythm *rhythm)
{
	vec_sort(&rhythm->touched_nodes, compare_u32);
	for (size_t i = rhythm->touched_nodes.count; i--;) {
		uint32_t index = rhythm->touched_nodes.items[i];
		const struct node *node = &rhythm->traces->nodes.items[index];
		struct site_rhythm *site = &rhythm->sites[node->site];
		rhythm->nodes[node->parent].weight += rhythm->nodes[index].weight;
		rhythm->nodes[node->parent].repeats_wait |= site->repeats && site->reaches_wait;
		site->weight += rhythm->nodes[index].weight;
	}
}

// A loop that polls without sleeping makes far more empty turns than real ones. They would outweigh
// its work, so only the first few of each run are measured, and the one that shows it to spin.
static bool is_needless_spin(const struct span *span, unsigned empty_reads)
{
	return empty_reads > MEASURED_SPINS && empty_reads != SPINNING_READS &&
	       span->call_count == span[-1].call_count && !(span->outcome & OUTCOME_MAY_BLOCK);
}

// After a gap we cannot know that a frame is the same invocation as before it, but a loop's is,
// and it is loops that we look for. So gaps are simply closed up.
void rhythm_measure(struct rhythm *rhythm, const struct stream *stream)
{
	reset(rhythm);
	uint64_t last_request = 0;
	unsigned empty_reads = 0;
	for (size_t i = 0; i < stream->spans.count; i++) {
		const struct span *span = &stream->spans.items[i];
		if (i == (stream->spans.count < FEW_SPANS ? 0 : stream->spans.count * 3 / 4))
			rhythm->last_quarter = rhythm->length;
		bool is_same = i && span[-1].event == span->event;
		empty_reads = is_same && !(span->outcome & OUTCOME_WOKEN) ? empty_reads + 1 : 0;
		if (is_needless_spin(span, empty_reads))
			continue;
		for (uint32_t call = 0; call < span->call_count; call++)
			note_call(rhythm, rhythm->traces->calls.items[span->first_call + call]);
		if (span->outcome & OUTCOME_ENDED)
			continue;
		note_call(rhythm, span->event);
		note_event(rhythm, span, empty_reads >= SPINNING_READS, last_request);
		if (outcome_is_request(span->outcome)) {
			last_request = ++rhythm->length;
			rhythm->request_count++;
		}
	}
	add_up_weights(rhythm);
}
