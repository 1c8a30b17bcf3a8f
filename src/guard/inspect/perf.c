#include "guard/inspect/perf.h"

#include "base/memory.h"
#include "base/probe.h"
#include "pmu/access.h"
#include "pmu/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

enum { RING_SIZE = 8 * CAPTURE_STACK_SIZE };

struct perf_sampler {
	int fd;
	pid_t tid;
	struct perf_event_attr attr;
	struct ring *ring;
	int64_t clock_offset_ns;
};

static int open_event(struct perf_event_attr *attr, pid_t tid)
{
	attr->type = PERF_TYPE_SOFTWARE;
	attr->exclude_hv = true;
	return access_open(attr, tid, -1, -1);
}

// The kernel checks permission before it looks for the thread, and that costs next to nothing.
static bool is_allowed(bool with_kernel)
{
	struct perf_event_attr attr = { .config = PERF_COUNT_SW_TASK_CLOCK,
					.exclude_kernel = !with_kernel };
	return open_event(&attr, INT32_MAX) < 0 && errno == ESRCH;
}

static int find_access(void)
{
	if (is_allowed(true))
		return PERF_WITH_KERNEL;
	return is_allowed(false) ? PERF_USER_ONLY : PERF_REFUSED;
}

enum perf_access perf_probe(void)
{
	int access = probe_in_child(find_access);
	return access < 0 ? PERF_REFUSED : (enum perf_access)access;
}

int perf_keep_ready(void)
{
	return open_event(&(struct perf_event_attr){ .config = PERF_COUNT_SW_DUMMY,
						     .disabled = true,
						     .exclude_kernel = true },
			  0);
}

struct perf_event_attr perf_stack_attr(uint32_t type, uint64_t config, uint64_t period)
{
	return (struct perf_event_attr){
		.type = type,
		.config = config,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = ARCH_SAMPLED_REGISTERS,
		.sample_stack_user = CAPTURE_STACK_SIZE,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

bool perf_capture(const struct sample *sample, pid_t tid, int64_t clock_offset_ns,
		  struct capture *capture)
{
	if (!sample->registers || !sample->stack)
		return false;
	capture->tid = tid;
	capture->time_ns = sample->time_ns + clock_offset_ns;
	capture->registers = arch_registers_from_perf(sample->registers, ARCH_SAMPLED_REGISTERS);
	capture->stack_size = MIN(sample->stack_size, sizeof(capture->stack));
	memcpy(capture->stack, sample->stack, capture->stack_size);
	return true;
}

struct perf_sampler *perf_open(pid_t tid, enum perf_access access, int64_t period_ns)
{
	struct perf_event_attr attr =
		perf_stack_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, period_ns);
	attr.exclude_kernel = access != PERF_WITH_KERNEL;
	AUTO_FD int fd = open_event(&attr, tid);
	if (fd < 0)
		return NULL;
	struct ring *ring;
	struct error *err = ring_map(fd, RING_SIZE, &ring);
	if (err) {
		int code = err->code == EPERM ? ENOMEM : err->code; // The limit on locked memory.
		error_free(err);
		errno = code;
		return NULL;
	}
	struct perf_sampler sampler = { take_fd(&fd), tid, attr, ring, ring_clock_offset_ns() };
	return xcopy(&sampler, sizeof(sampler));
}

void perf_close(struct perf_sampler *sampler)
{
	if (!sampler)
		return;
	ring_free(sampler->ring);
	close(sampler->fd);
	free(sampler);
}

void perf_set_period(struct perf_sampler *sampler, int64_t period_ns)
{
	// Each change interrupts the thread's CPU, so small ones are not worth making.
	if (2 * period_ns >= 3 * (int64_t)sampler->attr.sample_period &&
	    ioctl(sampler->fd, PERF_EVENT_IOC_PERIOD, &period_ns) == 0)
		sampler->attr.sample_period = period_ns;
}

static bool read_sample(const struct perf_sampler *sampler, const struct perf_event_header *record,
			struct capture *capture, int64_t *weight_ns)
{
	struct sample sample;
	if (record->type != PERF_RECORD_SAMPLE ||
	    !decode_sample(record, &sampler->attr, &sample, &(struct sampled_totals){ 0 }) ||
	    !perf_capture(&sample, sampler->tid, sampler->clock_offset_ns, capture))
		return false;
	// PERF_SAMPLE_PERIOD will not do: for a clock, it stays what it was when the event opened.
	*weight_ns = (int64_t)sampler->attr.sample_period;
	return true;
}

bool perf_next(struct perf_sampler *sampler, struct capture *capture, int64_t *weight_ns)
{
	bool found = false;
	for (const struct perf_event_header *record; !found && (record = ring_peek(sampler->ring));
	     ring_pop(sampler->ring))
		found = read_sample(sampler, record, capture, weight_ns);
	return found;
}
