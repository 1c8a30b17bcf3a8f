#include "pmu/sampler.h"

#include "base/clock.h"
#include "base/map.h"
#include "pmu/access.h"
#include "pmu/decode.h"
#include "pmu/plan.h"
#include "pmu/ring.h"

#include <errno.h>
#include <math.h>
#include <sys/ioctl.h>

enum {
	LEAST_RING = 128 << 10,
	USUAL_RING = 512 << 10, // What any user may lock for each CPU.
	STACKS_RING = 8 << 20,
	ALL_RINGS = 128 << 20,
};

struct cpu_buffer {
	int cpu;
	// The ring belongs to an idle event of our own, since the watched threads come and go.
	int fd;
	struct ring *ring;
	bool *has_member;
	struct map previous; // From a thread to its totals at its last sample on this CPU.
	int64_t next_ns;     // When the oldest record was written.
};

struct sampler {
	const struct event *events;
	size_t event_count;
	const struct sample_sink *sink;
	struct sample_sink follower;
	struct sample_sink own_sink; // For the records that we too must know of.
	struct perf_event_attr attr;
	VEC(struct cpu_buffer) buffers;
	double *counts;
	uint64_t lost;
	int64_t clock_offset_ns;
};

static void forget_thread(void *context, pid_t pid, pid_t tid)
{
	struct sampler *sampler = context;
	VEC_EACH(buffer, &sampler->buffers) {
		uint64_t *totals = (uint64_t *)map_get(&buffer->previous, tid);
		if (totals) // The ID may be used again.
			memset(totals, 0, sampler->event_count * sizeof(*totals));
	}
}

static struct error *map_rings(struct sampler *sampler, size_t size)
{
	VEC_EACH(buffer, &sampler->buffers)
		ring_free(take(&buffer->ring));
	struct error *err = NULL;
	VEC_EACH(buffer, &sampler->buffers)
		err = err ?: ring_map(buffer->fd, size, &buffer->ring);
	return err;
}

static struct error *open_buffers(struct sampler *sampler)
{
	struct perf_event_attr idle = plan_dummy_event().attr;
	idle.disabled = true;
	idle.use_clockid = sampler->attr.use_clockid;
	idle.clockid = sampler->attr.clockid;
	cpu_set_t cpus = pmu_online_cpus();
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;
		int fd = access_open(&idle, 0, cpu, -1);
		if (fd < 0)
			return access_explain(error_os(errno, "cannot sample CPU %d", cpu), &idle,
					      0);
		vec_push(&sampler->buffers,
			 { cpu, fd, .has_member = xcalloc(sampler->event_count, sizeof(bool)) });
	}
	size_t size = sampler->attr.sample_stack_user ? STACKS_RING : USUAL_RING;
	while (size > USUAL_RING && size * sampler->buffers.count > ALL_RINGS)
		size /= 2;
	for (; size > LEAST_RING; size /= 2)
		if (!error_discard(map_rings(sampler, size)))
			return NULL;
	return map_rings(sampler, LEAST_RING);
}

struct error *sampler_new(const struct event *events, size_t count, const struct sample_sink *sink,
			  struct sample_sink follower, struct sampler **out)
{
	struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	*sampler = (struct sampler){
		.events = events,
		.event_count = count,
		.sink = sink,
		.follower = follower,
		.own_sink = { sampler, .on_exit = forget_thread, .lost = &sampler->lost },
		.attr = events->attr,
		.counts = xcalloc(count, sizeof(double)),
		.clock_offset_ns = ring_clock_offset_ns(),
	};
	sampler->attr.read_format |=
		PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	struct error *err = open_buffers(sampler);
	if (err)
		sampler_free(sampler);
	else
		*out = sampler;
	return err;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	VEC_EACH(buffer, &sampler->buffers) {
		ring_free(buffer->ring);
		close(buffer->fd);
		free(buffer->has_member);
		MAP_EACH(entry, &buffer->previous)
			free((void *)entry->value);
		map_free(&buffer->previous);
	}
	vec_free(&sampler->buffers);
	free(sampler->counts);
	free(sampler);
}

struct error *sampler_connect(struct sampler *sampler, const struct group *group, int cpu,
			      bool is_tracker)
{
	int fd = group_descriptor(group);
	VEC_EACH(buffer, &sampler->buffers) {
		if (buffer->cpu != cpu || fd < 0)
			continue;
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer->fd) < 0)
			return error_os(errno, "cannot gather the samples of CPU %d", cpu);
		for (size_t i = 0; !is_tracker && i < sampler->event_count; i++)
			buffer->has_member[i] = group_has(group, i);
	}
	return NULL;
}

void sampler_list_descriptors(const struct sampler *sampler, pollfd_vec *fds)
{
	VEC_EACH(buffer, &sampler->buffers)
		vec_push(fds, { buffer->fd, POLLIN });
}

static void add_counts(struct sampler *sampler, struct cpu_buffer *buffer,
		       const struct sampled_totals *totals, struct sample *sample)
{
	uint64_t *slot = map_at(&buffer->previous, sample->tid);
	*slot = *slot ?: (uintptr_t)xcalloc(sampler->event_count, sizeof(uint64_t));
	uint64_t *previous = (uint64_t *)*slot;
	for (size_t i = 0, position = 0; i < sampler->event_count; i++) {
		sampler->counts[i] = NAN;
		if (!buffer->has_member[i] || position == totals->count)
			continue;
		uint64_t total = totals->first[position++ * totals->stride];
		if (total >= previous[i])
			sampler->counts[i] =
				(double)(total - previous[i]) * sampler->events[i].scale;
		previous[i] = total;
	}
	sample->counts = sampler->counts;
	sample->event_count = sampler->event_count;
}

static void deliver(struct sampler *sampler, struct cpu_buffer *buffer)
{
	const struct perf_event_header *record = ring_peek(buffer->ring);
	const struct sample_sink *sink = sampler->sink;
	struct sample sample;
	struct sampled_totals totals;
	if (record->type != PERF_RECORD_SAMPLE) {
		decode_record(record, &sampler->attr, &sampler->own_sink);
		decode_record(record, &sampler->attr, sink);
		decode_record(record, &sampler->attr, &sampler->follower);
	} else if (sink->on_sample && decode_sample(record, &sampler->attr, &sample, &totals)) {
		sample.time_ns += sampler->clock_offset_ns;
		if (totals.count)
			add_counts(sampler, buffer, &totals, &sample);
		// The kernel follows frame pointers, so only the start of its chain can be trusted.
		sample.interrupted_at = sample.chain_length ? sample.chain[0] : 0;
		sample.chain_length = 0;
		sink->on_sample(sink->context, &sample);
	}
	ring_pop(buffer->ring);
}

static void look_ahead(const struct sampler *sampler, struct cpu_buffer *buffer)
{
	const struct perf_event_header *record = ring_peek(buffer->ring);
	struct record_stamp stamp = { .time_ns = INT64_MAX };
	if (record)
		decode_stamp(record, &sampler->attr, &stamp);
	buffer->next_ns = stamp.time_ns;
}

void sampler_drain(struct sampler *sampler)
{
	// Whatever led to a record that is older than this has been written by now, on any CPU.
	int64_t cutoff_ns = clock_now_ns() - sampler->clock_offset_ns;
	VEC_EACH(buffer, &sampler->buffers)
		look_ahead(sampler, buffer);
	for (;;) {
		struct cpu_buffer *oldest = sampler->buffers.items;
		VEC_EACH(buffer, &sampler->buffers)
			if (buffer->next_ns < oldest->next_ns)
				oldest = buffer;
		if (oldest->next_ns > cutoff_ns)
			return;
		deliver(sampler, oldest);
		look_ahead(sampler, oldest);
	}
}

void sampler_report_late_losses(struct sampler *sampler, uint64_t lost_in_all)
{
	if (lost_in_all > sampler->lost && sampler->sink->lost)
		*sampler->sink->lost += lost_in_all - sampler->lost;
}
