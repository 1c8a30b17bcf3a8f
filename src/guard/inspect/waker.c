#include "guard/inspect/waker.h"

#include "base/clock.h"
#include "base/file.h"
#include "guard/inspect/perf.h"
#include "guard/link/namespace.h"
#include "pmu/access.h"
#include "pmu/decode.h"
#include "pmu/ring.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define FIRST_PID_NAMESPACE 0xeffffffc // The kernel's PROC_PID_INIT_INO.
#define ID_FILE "events/sched/sched_waking/id"
enum {
	MOST_OPEN = 4,
	MOST_CPUS = 256,
	RING_SIZE = 4 * CAPTURE_STACK_SIZE,
	// Every tracepoint's record has these flags after its two-byte type.
	FLAGS_OFFSET = 2,
	IN_HARD_OR_SOFT_INTERRUPT = 0x18,
};

struct cpu_event {
	int fd;
	struct ring *ring;
};

struct waker_watch {
	struct perf_event_attr attr;
	VEC(struct cpu_event) events;
	int64_t clock_offset_ns, since_ns;
};

// In no folder, so that nobody else sees it. It goes with its descriptor.
static int mount_tracefs(void)
{
	AUTO_FD int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

static int find_tracepoint(void)
{
	char id[16];
	// The tracepoint knows threads by their IDs in the first namespace.
	if (namespace_of(getpid()) != FIRST_PID_NAMESPACE)
		return -1;
	// A seccomp filter may kill whoever mounts.
	if (!file_read_into(id, sizeof(id), "/sys/kernel/tracing/" ID_FILE) &&
	    !access_is_filtered()) {
		AUTO_FD int root = mount_tracefs();
		file_read_into(id, sizeof(id), "/proc/self/fd/%d/" ID_FILE, root);
	}
	return (int)strtol(id, NULL, 10) ?: -1;
}

bool waker_is_allowed(struct waker_setup *setup)
{
	setup->tracepoint = setup->tracepoint ?: find_tracepoint();
	return setup->tracepoint > 0;
}

static void *release(void *argument)
{
	struct waker_watch *watch = argument;
	VEC_EACH(event, &watch->events) {
		ring_free(event->ring);
		close(event->fd);
	}
	vec_free(&watch->events);
	free(watch);
	return NULL;
}

static int open_event(struct waker_watch *watch, int cpu, const char *filter)
{
	AUTO_FD int fd = access_open(&watch->attr, -1, cpu, -1);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
		return -1;
	return take_fd(&fd);
}

// The waker may be any thread, so each CPU needs an event.
struct waker_watch *waker_open(struct waker_setup *setup, pid_t tid)
{
	if (!waker_is_allowed(setup) || setup->open_count == MOST_OPEN)
		return NULL;
	struct waker_watch *watch = xcalloc(1, sizeof(*watch));
	*watch = (struct waker_watch){ perf_stack_attr(PERF_TYPE_TRACEPOINT, setup->tracepoint, 1),
				       .clock_offset_ns = ring_clock_offset_ns(),
				       .since_ns = clock_now_ns() };
	watch->attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_RAW;
	watch->attr.disabled = true;
	watch->attr.watermark = false;
	watch->attr.wakeup_events = 1;
	AUTO_FREE char *filter = xasprintf("pid == %d", tid);
	for (int cpu = 0, count = MIN((int)sysconf(_SC_NPROCESSORS_CONF), MOST_CPUS); cpu < count;
	     cpu++) {
		AUTO_FD int fd = open_event(watch, cpu, filter);
		struct ring *ring;
		if (fd >= 0 && !error_discard(ring_map(fd, RING_SIZE, &ring)))
			vec_push(&watch->events, { take_fd(&fd), ring });
	}
	if (!watch->events.count)
		return release(watch);
	VEC_EACH(event, &watch->events) {
		epoll_ctl(setup->alarms, EPOLL_CTL_ADD, event->fd,
			  &(struct epoll_event){ EPOLLIN, { .fd = -1 } });
		ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
	setup->open_count++;
	return watch;
}

// Whoever closes a tracepoint's last event waits some 50 ms for the kernel, so a thread does.
void waker_close(struct waker_setup *setup, struct waker_watch *watch)
{
	pthread_t thread;
	if (!watch)
		return;
	setup->open_count--;
	VEC_EACH(event, &watch->events)
		epoll_ctl(setup->alarms, EPOLL_CTL_DEL, event->fd, NULL);
	if (pthread_create(&thread, NULL, release, watch) == 0)
		pthread_detach(thread);
	else
		release(watch);
}

static bool peek_sample(const struct waker_watch *watch, struct ring *ring, struct sample *sample)
{
	for (const struct perf_event_header *record; (record = ring_peek(ring)); ring_pop(ring))
		if (record->type == PERF_RECORD_SAMPLE &&
		    decode_sample(record, &watch->attr, sample, &(struct sampled_totals){ 0 }))
			return true;
	return false;
}

static struct ring *find_earliest(const struct waker_watch *watch, struct sample *earliest)
{
	struct ring *ring = NULL;
	VEC_EACH(event, &watch->events) {
		struct sample sample;
		if (peek_sample(watch, event->ring, &sample) &&
		    (!ring || sample.time_ns < earliest->time_ns)) {
			ring = event->ring;
			*earliest = sample;
		}
	}
	return ring;
}

bool waker_next(struct waker_watch *watch, struct wakeup *wakeup, struct capture *capture)
{
	struct sample sample;
	bool is_found = false;
	for (struct ring *ring; !is_found && (ring = find_earliest(watch, &sample));
	     ring_pop(ring)) {
		int64_t time_ns = sample.time_ns + watch->clock_offset_ns;
		*wakeup = (struct wakeup){ sample.pid, time_ns - watch->since_ns };
		watch->since_ns = time_ns;
		// A thread of the kernel's has no stack of a user's to capture.
		is_found = sample.pid > 0 && sample.raw &&
			   !(sample.raw[FLAGS_OFFSET] & IN_HARD_OR_SOFT_INTERRUPT) &&
			   perf_capture(&sample, sample.tid, watch->clock_offset_ns, capture);
	}
	return is_found;
}
