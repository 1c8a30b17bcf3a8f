#include "report/input/waiters.h"

struct incident_span {
	int64_t run, tid, start_ns, end_ns, id;
};

typedef VEC(struct incident_span) span_vec;

static void add_span(struct incident **incident, void *spans)
{
	const struct incident *it = *incident;
	vec_push((span_vec *)spans,
		 { it->run, it->tid, it->time_ns, it->time_ns + it->elapsed_ns, it->id });
}

static int by_thread_and_start(const void *left, const void *right)
{
	const struct incident_span *a = left, *b = right;
	int order = COMPARE(a->run, b->run) ?: COMPARE(a->tid, b->tid);
	return order ?: COMPARE(a->start_ns, b->start_ns);
}

static int compare_hold(const void *key, const void *item)
{
	const struct stored_hold *hold = key;
	const struct incident_span *span = item;
	int order = COMPARE(hold->run, span->run) ?: COMPARE(hold->tid, span->tid);
	return order ?: (hold->time_ns > span->end_ns) - (hold->time_ns < span->start_ns);
}

// A waiter may be woken by one that waited before it. In a deadlock there is no first.
static uint64_t first_holder(const struct map *direct, uint64_t id)
{
	enum { LONGEST_CHAIN = 256 };
	for (int i = 0; i < LONGEST_CHAIN; i++) {
		if (!map_get(direct, id))
			return id;
		id = map_get(direct, id);
	}
	return 0;
}

struct error *waiters_find(const struct store *store, struct map *holder_of_waiter)
{
	AUTO_VEC hold_vec holds = { 0 };
	AUTO_VEC span_vec spans = { 0 };
	struct error *err = store_list_holds(store, &holds);
	if (!err && holds.count)
		err = store_each_incident(store, EVIDENCE_NONE, NULL, add_span, &spans);
	if (err || !spans.count)
		return err;
	vec_sort(&spans, by_thread_and_start);
	AUTO_MAP struct map direct = { 0 };
	VEC_EACH(hold, &holds) {
		const struct incident_span *span =
			bsearch(hold, spans.items, spans.count, sizeof(*span), compare_hold);
		if (span)
			*map_at(&direct, hold->waiter) = span->id;
	}
	MAP_EACH(link, &direct) {
		uint64_t first = first_holder(&direct, link->value);
		if (first)
			*map_at(holder_of_waiter, link->key) = first;
	}
	return NULL;
}
