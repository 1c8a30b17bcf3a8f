#include "report/live/monitor.h"

#include "base/clock.h"
#include "report/live/endpoint.h"
#include "report/live/metrics.h"
#include "report/live/top_socket.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

// Our CPU time comes out of the watchdog's budget for inspection, so clients get a hundredth of a
// core, however often they ask. What they leave unused is saved, up to a limit.
#define CPU_DIVISOR 100
#define LONGEST_SAVING_NS (5 * NS_PER_S)
#define SEND_TIMEOUT_US 200000

struct monitor {
	const struct monitor_options *options;
	struct sink_context context;
	struct endpoint *endpoint; // Or NULL.
	int top_listener;
	int stop; // An eventfd.
	pthread_t thread;
	struct histograms *histograms; // NULL unless the thread runs.
};

static struct snapshot take_snapshot(struct monitor *monitor)
{
	return snapshot_take(monitor->context.program, monitor->context.shmem,
			     monitor->context.stats, monitor->histograms);
}

static char *write_metrics(void *context)
{
	struct monitor *monitor = context;
	AUTO_SNAPSHOT struct snapshot snapshot = take_snapshot(monitor);
	return metrics_format(&snapshot, monitor->context.shmem, monitor->context.stats,
			      monitor->options->hook);
}

static void answer_top(struct monitor *monitor)
{
	AUTO_FD int client = top_socket_accept(monitor->top_listener);
	if (client < 0)
		return;
	AUTO_SNAPSHOT struct snapshot snapshot = take_snapshot(monitor);
	AUTO_FREE char *text = snapshot_encode(&snapshot);
	// With room for all of it, a client that reads late need not be waited for.
	setsockopt(client, SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX }, sizeof(int));
	struct timeval timeout = { .tv_usec = SEND_TIMEOUT_US };
	if (text && setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0)
		send(client, text, strlen(text), MSG_NOSIGNAL);
}

static void *serve(void *argument)
{
	struct monitor *monitor = argument;
	struct endpoint *endpoint = monitor->endpoint;
	struct pollfd sources[] = { { monitor->stop, POLLIN },
				    { monitor->top_listener, POLLIN },
				    { endpoint ? endpoint_fd(endpoint) : -1, POLLIN } };
	struct pollfd *stop = &sources[0], *top = &sources[1];
	for (int64_t spent_ns = 0, paid_ns = 0; !stop->revents;) {
		poll(sources, LENGTH(sources), endpoint ? endpoint_timeout_ms(endpoint) : -1);
		if (top->revents)
			answer_top(monitor);
		if (endpoint)
			endpoint_run(endpoint);
		int64_t now_ns = clock_now_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		paid_ns = MAX(paid_ns, now_ns - LONGEST_SAVING_NS) +
			  (cpu_ns - spent_ns) * CPU_DIVISOR;
		spent_ns = cpu_ns;
		if (paid_ns > now_ns)
			poll(stop, 1, (int)((paid_ns - now_ns) / NS_PER_MS) + 1);
	}
	return NULL;
}

static struct error *start_thread(struct monitor *monitor)
{
	monitor->histograms = xcalloc(1, sizeof(*monitor->histograms));
	monitor->stop = eventfd(0, EFD_CLOEXEC);
	int code =
		monitor->stop < 0 ? errno : pthread_create(&monitor->thread, NULL, serve, monitor);
	if (!code)
		return NULL;
	free(take(&monitor->histograms));
	return error_hint(
		error_os(code, "cannot start a thread for metrics and 'perfguard top'"),
		"Raise the limits on processes, memory and open files (ulimit -u, -v, -n).");
}

static struct error *open_monitor(struct sink *sink, const struct sink_context *context)
{
	struct monitor *monitor = sink->state = xcalloc(1, sizeof(*monitor));
	*monitor = (struct monitor){ sink->options, *context, .stop = -1 };
	monitor->top_listener = top_socket_listen(context->store_path);
	const char *address = monitor->options->metrics_address;
	if (address)
		return endpoint_open(address, write_metrics, monitor, &monitor->endpoint)
			       ?: start_thread(monitor);
	sink->fd = monitor->top_listener;
	return NULL;
}

static void close_monitor(void *state)
{
	struct monitor *monitor = state;
	if (monitor->histograms && eventfd_write(monitor->stop, 1) == 0)
		pthread_join(monitor->thread, NULL);
	if (monitor->endpoint)
		endpoint_close(monitor->endpoint);
	close_fd(&monitor->top_listener);
	close_fd(&monitor->stop);
	free(monitor->histograms);
	free(monitor);
}

static void start_for_top(void *state)
{
	struct monitor *monitor = state;
	struct error *err = start_thread(monitor);
	if (err)
		close_fd(&monitor->top_listener);
	error_print(err);
}

const struct sink_ops monitor_sink = { open_monitor, close_monitor, .wake = start_for_top };
