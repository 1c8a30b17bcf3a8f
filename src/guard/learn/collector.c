#include "guard/learn/collector.h"

#include "base/clock.h"
#include "base/proc.h"

#include <sys/mman.h>

enum {
	BUDGET = 40 << 20, // In calls, of four bytes each.
	SPAN_COST = sizeof(struct span) / sizeof(uint32_t),
	// Each second may spend this share of what is left, so that something is always left.
	PACE_S = 7,
	RESIDENT_RINGS = 12, // With more than this busy, each is given less and gives it back.
	BUSY_RECORDS = 4096,
};

#define LIVENESS_NS (NS_PER_S / 2) // How often we ask the kernel which threads are left.

static double budget_left(const struct collector *collector)
{
	const struct traces *traces = collector->traces;
	return BUDGET - (double)traces->calls.count - (double)traces->span_count * SPAN_COST;
}

bool collector_is_full(const struct collector *collector)
{
	return budget_left(collector) < 0.02 * BUDGET;
}

// Frees the whole pages among them.
static void give_back(struct trace_record *records, size_t count)
{
	size_t page = sysconf(_SC_PAGESIZE);
	uintptr_t start = ROUND_UP((uintptr_t)records, page),
		  end = (uintptr_t)(records + count) / page * page;
	if (start < end)
		madvise((void *)start, end - start, MADV_REMOVE);
}

static void drain(struct collector *collector, uint32_t index, const struct slot *slot,
		  bool frees_pages)
{
	struct trace_ring *ring = &collector->shmem->slots.rings[index];
	uint64_t read = ring->read, written = ring->written;
	if (written - read > RING_RECORDS || !collector->traces || budget_left(collector) < 0)
		read = written;
	else if (!collector->readers[index])
		collector->readers[index] =
			trace_reader_new(collector->traces, slot->pid, slot->tid);
	for (size_t count; read != written; read += count) {
		struct trace_record *first = &ring->records[read % RING_RECORDS];
		count = MIN(written - read, RING_RECORDS - read % RING_RECORDS);
		double before = budget_left(collector);
		trace_reader_feed(collector->readers[index], first, count);
		collector->allowance -= before - budget_left(collector);
		if (frees_pages)
			give_back(first, count);
	}
	ring->read = written;
}

// Those that have been written enough to take up memory.
static uint32_t count_busy_rings(const struct shmem *shmem)
{
	uint32_t busy = 0;
	for (uint32_t i = 0; i < shmem->board->ring_count; i++) {
		const struct trace_ring *ring = &shmem->slots.rings[i];
		busy += shmem->slots.header->ring_taken[i] && ring->written > BUSY_RECORDS;
	}
	return busy;
}

static bool has_gone(const struct slot *slot, bool asks_kernel)
{
	uint32_t state = slot->state;
	return state > SLOT_LIVE ||
	       (state == SLOT_LIVE && asks_kernel && !proc_is_alive(slot->pid, slot->tid));
}

static void top_up_allowance(struct collector *collector, int64_t passed_ns)
{
	double per_s = MAX(budget_left(collector), 0) / PACE_S;
	collector->allowance += per_s * (double)passed_ns / NS_PER_S;
	collector->allowance = MIN(collector->allowance, per_s / 2);
}

void collector_run(struct collector *collector, bool everything)
{
	struct shmem *shmem = collector->shmem;
	int64_t now_ns = clock_now_ns();
	bool asks_kernel = now_ns / LIVENESS_NS != collector->last_ns / LIVENESS_NS;
	if (collector->traces)
		top_up_allowance(collector, now_ns - collector->last_ns);
	collector->last_ns = now_ns;
	uint32_t busy = count_busy_rings(shmem), used = shmem_slots_used(shmem);
	shmem->board->trace_window = RESIDENT_RINGS * RING_RECORDS / MAX(busy, RESIDENT_RINGS);

	for (uint32_t i = 0, first = collector->next_slot; i < used; i++) {
		uint32_t index = (first + i) % used;
		const struct slot *slot = &shmem->slots.slots[index];
		shmem_name_thread(shmem, index);
		bool is_gone = has_gone(slot, asks_kernel);
		uint32_t ring = slot->ring - 1;
		if (ring < shmem->board->ring_count &&
		    (collector->allowance > 0 || is_gone || everything)) {
			drain(collector, ring, slot, busy > RESIDENT_RINGS);
			collector->next_slot = index + 1;
		}
		if (is_gone && ring < shmem->board->ring_count)
			trace_reader_free(take(&collector->readers[ring]));
		if (is_gone)
			shmem_free_slot(shmem, index);
	}
}

void collector_stop(struct collector *collector)
{
	for (size_t i = 0; i < LENGTH(collector->readers); i++)
		trace_reader_free(take(&collector->readers[i]));
	collector->traces = NULL;
	collector->allowance = 0;
}
