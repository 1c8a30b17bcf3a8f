#include "watch/perf.h"

#include "base/memory.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

enum { RING_SIZE = 8 * CAPTURE_STACK_SIZE };

struct perf_sampler {
	int fd;
	pid_t tid;
	int64_t period_ns;
	struct perf_event_mmap_page *control;
	size_t page_size;
};

static int open_event(struct perf_event_attr *attr, pid_t tid)
{
	attr->size = sizeof(*attr);
	attr->type = PERF_TYPE_SOFTWARE;
	attr->exclude_hv = true;
	return (int)syscall(SYS_perf_event_open, attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

// The kernel checks permission before it looks for the thread, and that costs next to nothing.
static bool is_allowed(bool with_kernel)
{
	struct perf_event_attr attr = { .config = PERF_COUNT_SW_TASK_CLOCK,
					.exclude_kernel = !with_kernel };
	return open_event(&attr, INT32_MAX) < 0 && errno == ESRCH;
}

enum perf_access perf_probe(void)
{
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(is_allowed(true)	  ? PERF_WITH_KERNEL
		      : is_allowed(false) ? PERF_USER_ONLY
					  : PERF_REFUSED);
	}
	int status;
	return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status)
		       ? WEXITSTATUS(status)
		       : PERF_REFUSED;
}

int perf_keep_ready(void)
{
	return open_event(&(struct perf_event_attr){ .config = PERF_COUNT_SW_DUMMY,
						     .disabled = true,
						     .exclude_kernel = true },
			  0);
}

struct perf_sampler *perf_open(pid_t tid, enum perf_access access, int64_t period_ns)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.sample_period = period_ns,
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER,
		.sample_regs_user = x86_perf_register_mask(),
		.sample_stack_user = CAPTURE_STACK_SIZE,
		.exclude_kernel = access != PERF_WITH_KERNEL,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
	AUTO_FD int fd = open_event(&attr, tid);
	size_t page_size = sysconf(_SC_PAGESIZE);
	void *ring = fd < 0 ? MAP_FAILED
			    : mmap(NULL, page_size + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
				   fd, 0);
	if (ring == MAP_FAILED) {
		// From mmap, that means the limit on locked memory, and no want of privilege.
		if (fd >= 0 && errno == EPERM)
			errno = ENOMEM;
		return NULL;
	}
	return xcopy(&(struct perf_sampler){ take_fd(&fd), tid, period_ns, ring, page_size },
		     sizeof(struct perf_sampler));
}

void perf_close(struct perf_sampler *sampler)
{
	if (!sampler)
		return;
	munmap(sampler->control, sampler->page_size + RING_SIZE);
	close(sampler->fd);
	free(sampler);
}

void perf_set_period(struct perf_sampler *sampler, int64_t period_ns)
{
	// Each change interrupts the thread's CPU, so small ones are not worth making.
	if (2 * period_ns >= 3 * sampler->period_ns &&
	    ioctl(sampler->fd, PERF_EVENT_IOC_PERIOD, &period_ns) == 0)
		sampler->period_ns = period_ns;
}

// Returns the position after what it copied. A record may wrap round the end of the ring.
static uint64_t copy_out(const struct perf_sampler *sampler, uint64_t position, void *to,
			 size_t size)
{
	const char *ring = (const char *)sampler->control + sampler->page_size;
	size_t offset = position % RING_SIZE, first = MIN(size, RING_SIZE - offset);
	memcpy(mempcpy(to, ring + offset, first), ring, size - first);
	return position + size;
}

static bool read_sample(const struct perf_sampler *sampler, uint64_t position,
			struct capture *capture, int64_t *weight_ns)
{
	struct {
		uint64_t time, period, abi, registers[X86_REG_COUNT], stack_room;
	} head;
	position = copy_out(sampler, position, &head, sizeof(head));
	if (head.abi != PERF_SAMPLE_REGS_ABI_64 || !head.stack_room)
		return false;
	uint64_t stack_size;
	copy_out(sampler, position + head.stack_room, &stack_size, sizeof(stack_size));
	capture->tid = sampler->tid;
	capture->time_ns = (int64_t)head.time;
	capture->registers = x86_registers_from_perf(head.registers);
	capture->stack_size = MIN(stack_size, sizeof(capture->stack));
	copy_out(sampler, position, capture->stack, capture->stack_size);
	*weight_ns = (int64_t)head.period;
	return true;
}

bool perf_next(struct perf_sampler *sampler, struct capture *capture, int64_t *weight_ns)
{
	uint64_t head = __atomic_load_n(&sampler->control->data_head, __ATOMIC_ACQUIRE),
		 tail = sampler->control->data_tail;
	bool found = false;
	while (tail < head && !found) {
		struct perf_event_header header;
		uint64_t body = copy_out(sampler, tail, &header, sizeof(header));
		found = header.type == PERF_RECORD_SAMPLE &&
			read_sample(sampler, body, capture, weight_ns);
		tail += MAX(header.size, sizeof(header));
	}
	__atomic_store_n(&sampler->control->data_tail, tail, __ATOMIC_RELEASE);
	return found;
}
