#include "counters/record/perf_order.h"

enum {
	// Past this the older half is delivered, even if still older records may yet come.
	MOST_HELD_BYTES = 24 << 20,
	LARGEST_COPY = 1024,
};

static size_t cost_of(const struct held_record *held)
{
	return sizeof(*held) + (held->copy ? held->size : 0);
}

static int earliest_first(const void *left, const void *right)
{
	const struct held_record *a = left, *b = right;
	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->arrival, b->arrival);
}

// Those up to this time, and then more until no more than so many bytes are held.
static struct error *deliver(struct perf_order *order, int64_t up_to_ns, size_t bytes_to_keep)
{
	vec_sort(&order->held, earliest_first);
	struct error *err = NULL;
	size_t done = 0;
	VEC_EACH(held, &order->held) {
		if (err || (held->time_ns > up_to_ns && order->held_bytes <= bytes_to_keep))
			break;
		const struct perf_event_header *record = held->copy;
		if (!record)
			err = perf_file_reread(order->file, held->offset, held->size, &record);
		err = err ?: order->deliver(order->context, record, held->event);
		order->held_bytes -= cost_of(held);
		free(held->copy);
		done++;
	}
	order->held.count -= done;
	if (done)
		memmove(order->held.items, order->held.items + done,
			order->held.count * sizeof(*order->held.items));
	return err;
}

struct error *perf_order_add(struct perf_order *order, struct perf_record record, unsigned event,
			     int64_t time_ns)
{
	// What perf made up to describe running processes has no time.
	if (time_ns <= 0)
		return order->deliver(order->context, record.bytes, event);
	uint32_t size = record.bytes->size;
	bool is_copied = !record.offset || size <= LARGEST_COPY;
	struct held_record held = {
		.time_ns = time_ns,
		.arrival = order->arrivals++,
		.copy = is_copied ? xcopy(record.bytes, size) : NULL,
		.offset = record.offset,
		.size = size,
		.event = event,
	};
	vec_push(&order->held, held);
	order->held_bytes += cost_of(&held);
	order->latest_ns = MAX(order->latest_ns, time_ns);
	return order->held_bytes > MOST_HELD_BYTES ? deliver(order, 0, MOST_HELD_BYTES / 2) : NULL;
}

// Every ring has now been emptied since the round before, so nothing older than that is to come.
struct error *perf_order_end_round(struct perf_order *order)
{
	struct error *err = deliver(order, order->settled_ns, SIZE_MAX);
	order->settled_ns = order->latest_ns;
	return err;
}

struct error *perf_order_finish(struct perf_order *order)
{
	return deliver(order, INT64_MAX, 0);
}

void perf_order_free(struct perf_order *order)
{
	VEC_EACH(held, &order->held)
		free(held->copy);
	vec_free(&order->held);
}
