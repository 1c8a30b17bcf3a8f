#include "guard/learn/loop/stats.h"

enum {
	FEW_SPANS = 32,
	SPINNING_READS = 50, // Fewer in a row may be of as many idle connections.
	MEASURED_SPINS = 3,
};

void thread_stats_init(struct thread_stats *stats, const struct traces *traces)
{
	*stats = (struct thread_stats){
		.traces = traces,
		.nodes = xcalloc(traces->nodes.count, sizeof(*stats->nodes)),
		.sites = xcalloc(traces->site_count, sizeof(*stats->sites)),
	};
}

void thread_stats_free(struct thread_stats *stats)
{
	free(stats->nodes);
	free(stats->sites);
	vec_free(&stats->touched_nodes);
	vec_free(&stats->touched_sites);
}

static void reset(struct thread_stats *stats)
{
	VEC_EACH(node, &stats->touched_nodes)
		stats->nodes[*node] = (struct node_stats){ 0 };
	VEC_EACH(site, &stats->touched_sites)
		stats->sites[*site] = (struct site_stats){ 0 };
	stats->nodes[0] = (struct node_stats){ 0 };
	stats->touched_nodes.count = stats->touched_sites.count = 0;
	stats->length = stats->request_count = 0;
}

// With its ancestors, whose calls may have fallen into a gap or have been the parent process's.
static void touch(struct thread_stats *stats, uint32_t index)
{
	while (index && !stats->nodes[index].is_touched) {
		const struct node *node = &stats->traces->nodes.items[index];
		struct site_stats *site = &stats->sites[node->site];
		stats->nodes[index].is_touched = true;
		stats->nodes[index].fresh_depth = UINT16_MAX;
		vec_push(&stats->touched_nodes, index);
		if (!site->node)
			vec_push(&stats->touched_sites, node->site);
		if (!site->node || node->is_called)
			site->node = index;
		site->callees += node->is_called;
		index = node->parent;
	}
}

static void note_call(struct thread_stats *stats, uint32_t index)
{
	const struct node *node = &stats->traces->nodes.items[index];
	struct site_stats *site = &stats->sites[node->site];
	uint64_t now = ++stats->length;
	touch(stats, index);
	stats->nodes[index].weight++;
	stats->nodes[index].calls++;
	stats->nodes[index].entered = now;
	if (!node->is_called)
		return;
	if (site->last_call > stats->nodes[node->parent].entered) {
		site->repeats++;
		site->covered += now - site->last_call;
	}
	if (!site->calls)
		site->first_call = now;
	site->calls++;
	site->last_call = now;
}

static void note_event(struct thread_stats *stats, const struct span *span, bool spins,
		       uint64_t last_request)
{
	const struct node *nodes = stats->traces->nodes.items;
	struct node_stats *event = &stats->nodes[span->event];
	bool is_request = outcome_is_request(span->outcome);
	bool is_wait = call_role(node_call(&nodes[span->event])) != ROLE_INPUT ||
		       (span->outcome & OUTCOME_MAY_BLOCK) || spins;
	event->count++;
	event->woken += (span->outcome & OUTCOME_WOKEN) != 0;
	event->blocked += (span->outcome & (OUTCOME_MAY_BLOCK | OUTCOME_WOKEN)) != 0;
	event->for_clients += (span->outcome & OUTCOME_CLIENT) != 0;
	event->outcomes |= span->outcome & OUTCOME_TERMINAL
				   ? span->outcome
				   : span->outcome % (1 << OUTCOME_FD_SHIFT);
	event->is_wait |= is_wait;
	event->is_request |= is_request;
	for (uint32_t index = span->event; index; index = nodes[index].parent) {
		struct site_stats *site = &stats->sites[nodes[index].site];
		site->hits += site->last_hit <= site->last_call;
		site->last_hit = stats->length + 1;
		site->reaches_request |= is_request;
		site->reaches_wait |= is_wait;
		if (last_request <= site->last_call)
			event->fresh_depth = MIN(event->fresh_depth, nodes[index].depth);
	}
}

static void add_up_weights(struct thread_stats *stats)
{
	vec_sort(&stats->touched_nodes, compare_u32);
	for (size_t i = stats->touched_nodes.count; i--;) {
		uint32_t index = stats->touched_nodes.items[i];
		const struct node *node = &stats->traces->nodes.items[index];
		struct site_stats *site = &stats->sites[node->site];
		stats->nodes[node->parent].weight += stats->nodes[index].weight;
		stats->nodes[node->parent].repeats_wait |= site->repeats && site->reaches_wait;
		site->weight += stats->nodes[index].weight;
	}
}

// A loop that polls without sleeping makes far more empty turns than real ones. They would outweigh
// its work, so only the first few of each run are measured, and the one that shows it to spin.
static bool is_needless_spin(const struct span *span, unsigned empty_reads)
{
	return empty_reads > MEASURED_SPINS && empty_reads != SPINNING_READS &&
	       span->call_count == span[-1].call_count && !(span->outcome & OUTCOME_MAY_BLOCK);
}

// A frame that was live on both sides of a gap may be one invocation, and a loop's is. Any other
// was entered in the gap, so its calls do not repeat those of an earlier one.
static void close_gap(struct thread_stats *stats, const struct span *span)
{
	const struct node *nodes = stats->traces->nodes.items;
	uint32_t first = span->call_count ? *span_calls(stats->traces, span) : span->event;
	for (uint32_t frame = nodes[first].parent;
	     !traces_is_under(stats->traces, span[-1].event, frame); frame = nodes[frame].parent) {
		touch(stats, frame);
		stats->nodes[frame].entered = stats->length;
	}
}

void thread_stats_measure(struct thread_stats *stats, const struct stream *stream)
{
	reset(stats);
	uint64_t last_request = 0;
	unsigned empty_reads = 0;
	for (size_t i = 0; i < stream->spans.count; i++) {
		const struct span *span = &stream->spans.items[i];
		if (i == (stream->spans.count < FEW_SPANS ? 0 : stream->spans.count * 3 / 4))
			stats->last_quarter = stats->length;
		if (i && span->follows_gap)
			close_gap(stats, span);
		bool is_same = i && span[-1].event == span->event;
		empty_reads = is_same && !(span->outcome & OUTCOME_WOKEN) ? empty_reads + 1 : 0;
		if (is_needless_spin(span, empty_reads))
			continue;
		const uint32_t *calls = span_calls(stats->traces, span);
		for (uint32_t call = 0; call < span->call_count; call++)
			if (calls[call] != OPENED_PIPE)
				note_call(stats, calls[call]);
		if (span->outcome & OUTCOME_ENDED)
			continue;
		note_call(stats, span->event);
		note_event(stats, span, empty_reads >= SPINNING_READS, last_request);
		if (outcome_is_request(span->outcome)) {
			last_request = ++stats->length;
			stats->request_count++;
		}
	}
	add_up_weights(stats);
}
