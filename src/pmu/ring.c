#include "pmu/ring.h"

#include "base/file.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

struct ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size, mapped_size;
	const struct perf_event_header *oldest;
	void *joined; // Room for a record that wraps round the end.
};

struct error *ring_map(int fd, size_t size, struct ring **out)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	uint8_t *memory = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_hint(error_os(errno, "cannot map a buffer for samples"),
				  "Raise 'ulimit -l', or the sysctl kernel.perf_event_mlock_kb.");
	*out = xcopy(&(struct ring){ (void *)memory, memory + page_size, size, page_size + size },
		     sizeof(**out));
	return NULL;
}

void ring_free(struct ring *ring)
{
	if (!ring)
		return;
	munmap(ring->control, ring->mapped_size);
	free(ring->joined);
	free(ring);
}

const struct perf_event_header *ring_peek(struct ring *ring)
{
	uint64_t tail = ring->control->data_tail;
	if (ring->oldest || tail == __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE))
		return ring->oldest;
	size_t offset = tail % ring->size, room = ring->size - offset;
	ring->oldest = (const void *)(ring->data + offset);
	size_t size = ring->oldest->size;
	if (size > room) {
		ring->joined = xreallocarray(ring->joined, size, 1);
		memcpy(mempcpy(ring->joined, ring->oldest, room), ring->data, size - room);
		ring->oldest = ring->joined;
	}
	return ring->oldest;
}

void ring_pop(struct ring *ring)
{
	uint64_t tail = ring->control->data_tail + MAX(ring->oldest->size, sizeof(*ring->oldest));
	ring->oldest = NULL;
	__atomic_store_n(&ring->control->data_tail, tail, __ATOMIC_RELEASE);
}

// The first line is: monotonic SECONDS NANOSECONDS
int64_t ring_clock_offset_ns(void)
{
	char text[128], *rest;
	if (!file_read_into(text, sizeof(text), "/proc/self/timens_offsets"))
		return 0;
	int64_t seconds = strtoll(text + strcspn(text, " "), &rest, 10);
	return seconds * NS_PER_S + strtoll(rest, NULL, 10);
}
