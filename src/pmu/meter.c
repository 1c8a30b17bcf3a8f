#include "pmu/meter.h"

#include "base/clock.h"
#include "base/exec.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/relay.h"
#include "pmu/backend.h"
#include "pmu/event_name.h"
#include "pmu/generic.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

// How often to look for samples that fill no ring, and for the end of a process that is not ours.
#define TICK_NS (20 * NS_PER_MS)

struct meter {
	struct meter_request request;
	const struct backend *backend;
	void *source;
	struct sampling_mode mode;
	int signals;
	pid_t child;
	int wait_status;
	struct rusage usage;
	int64_t start_ns, end_ns; // The end is 0 until it comes.
	bool was_interrupted;
};

// Waits for a byte through the gate, and if the command cannot start, sends back why.
static _Noreturn void run_child(const struct meter *meter, char *path, int gate)
{
	char **argv = meter->request.command, go;
	if (read(gate, &go, 1) == 1) {
		if (meter->backend->prepare_child)
			meter->backend->prepare_child(meter->source, &path, &argv);
		struct inherited_signals signals = exec_inherited_signals();
		int code = exec_try(path, argv, &signals);
		send(gate, &code, sizeof(code), MSG_NOSIGNAL);
	}
	_exit(EXIT_OWN_FAILURE);
}

static struct error *attach(struct meter *meter)
{
	struct error *err =
		meter->backend->attach(meter->source, meter->request.pid ?: meter->child);
	meter->start_ns = clock_now_ns();
	return err;
}

static struct error *start_command(struct meter *meter, char *path, int *status)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "cannot start %s", path);
	AUTO_FD int gate = ends[0], child_gate = ends[1];
	meter->child = relay_fork();
	if (meter->child < 0)
		return error_os(errno, "cannot start %s", path);
	if (meter->child == 0) {
		close(gate);
		run_child(meter, path, child_gate);
	}
	close_fd(&child_gate);
	struct error *err = attach(meter);
	int code;
	if (!err && send(gate, "", 1, MSG_NOSIGNAL) == 1 &&
	    read(gate, &code, sizeof(code)) == sizeof(code))
		err = exec_failure(path, code, status);
	close_fd(&gate);
	if (err)
		waitpid(meter->child, NULL, 0);
	return err;
}

// /proc answers to a thread's ID too, but samples and mappings bear that of its process.
static pid_t process_of(pid_t id)
{
	pid_t pid = (pid_t)proc_status_number(id, "Tgid", 10) ?: id;
	if (pid != id)
		notice("%d is a thread, so its whole process, %d, is measured", id, pid);
	return pid;
}

struct error *meter_start(const struct meter_request *request, struct meter **out, int *status)
{
	AUTO(meter_free) struct meter *meter = xcalloc(1, sizeof(*meter));
	meter->request = *request;
	if (request->pid)
		meter->request.pid = process_of(request->pid);
	meter->backend = request->simulation ? &simulated_backend : &kernel_backend;
	meter->signals = -1;
	*status = EXIT_OWN_FAILURE;
	exec_inherited_signals();
	AUTO_FREE char *path = NULL;
	struct error *err = request->command ? exec_find(*request->command, &path, status) : NULL;
	if (!err)
		err = meter->backend->create(&meter->request, &meter->mode, &meter->source);
	if (!err)
		err = relay_open(&meter->signals);
	if (!err)
		err = path ? start_command(meter, path, status) : attach(meter);
	if (!err)
		*out = take(&meter);
	return err;
}

void meter_free(struct meter *meter)
{
	if (!meter)
		return;
	if (meter->source)
		meter->backend->destroy(meter->source);
	close_fd(&meter->signals);
	free(meter);
}

// Returns whether there was one.
static bool take_signal(struct meter *meter)
{
	struct relay_signal signal;
	if (!relay_read(meter->signals, &signal))
		return false;
	meter->was_interrupted |= relay_asks_to_end(&signal);
	if (meter->child) {
		if (!meter->end_ns)
			relay_pass_on(meter->child, &signal);
	} else if (signal.info.ssi_signo == SIGHUP || signal.info.ssi_signo == SIGPIPE) {
		meter->was_interrupted = true;
	} else if (signal.info.ssi_signo == SIGTSTP) {
		raise(SIGSTOP);
	}
	return true;
}

static bool has_living_thread(pid_t pid)
{
	if (proc_is_alive(pid, pid))
		return true;
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", pid);
	VEC_EACH(tid, &threads)
		if (proc_is_alive(pid, (pid_t)*tid))
			return true;
	return false;
}

static bool is_over(struct meter *meter)
{
	if (!meter->child)
		return meter->was_interrupted || !has_living_thread(meter->request.pid);
	int status;
	if (wait4(meter->child, &status, WNOHANG | WUNTRACED, &meter->usage) <= 0 ||
	    !relay_follow_status(status))
		return false;
	meter->wait_status = status;
	return true;
}

static struct error *wait_once(struct meter *meter, int64_t timeout_ns)
{
	if (!meter->child || sampling_is_wanted(&meter->request.sampling))
		timeout_ns = MIN(timeout_ns, TICK_NS);
	AUTO_VEC pollfd_vec fds = { 0 };
	vec_push(&fds, { meter->signals, POLLIN });
	meter->backend->list_descriptors(meter->source, &fds);
	struct timespec timeout = clock_timespec(timeout_ns);
	if (ppoll(fds.items, fds.count, &timeout, NULL) < 0 && errno != EINTR)
		return error_os(errno, "cannot wait for the program");
	if (fds.items->revents)
		take_signal(meter);
	if (is_over(meter)) {
		meter->end_ns = clock_now_ns();
		while (meter->child && take_signal(meter))
			continue;
	}
	return meter->backend->drain(meter->source, meter->end_ns != 0);
}

struct error *meter_wait(struct meter *meter, int64_t timeout_ns, bool *has_ended)
{
	int64_t now_ns = clock_now_ns();
	int64_t deadline_ns = timeout_ns < 0 ? INT64_MAX : now_ns + timeout_ns;
	while (!meter->end_ns && now_ns <= deadline_ns) {
		struct error *err = wait_once(meter, deadline_ns - now_ns);
		if (err)
			return err;
		now_ns = clock_now_ns();
	}
	*has_ended = meter->end_ns != 0;
	return NULL;
}

static double timeval_ns(struct timeval time)
{
	return (double)(time.tv_sec * NS_PER_S + time.tv_usec * NS_PER_US);
}

// Fills in a count that the kernel's events could not give, if the clock or wait4 can.
static void complete(const struct meter *meter, int64_t elapsed_ns, struct count *count)
{
	const struct rusage *usage = &meter->usage;
	enum generic_time time = generic_time_named(count->event);
	bool has_usage = meter->end_ns && !meter->request.pid;
	if (time == TIME_ELAPSED) {
		count->value = (double)elapsed_ns;
	} else if (has_usage && time != TIME_NONE) {
		count->value = timeval_ns(time == TIME_USER ? usage->ru_utime : usage->ru_stime);
	} else if (has_usage && count->lacks_kernel &&
		   event_name_is_same(count->event, "context-switches")) {
		count->value = (double)(usage->ru_nvcsw + usage->ru_nivcsw);
		count->stand_in = "those that wait4 reports";
		count->lacks_kernel = false;
	} else {
		return;
	}
	count->state = COUNT_WHOLE;
	count->running_share = 1;
}

struct error *meter_read(struct meter *meter, struct count_block *block)
{
	int64_t elapsed_ns = (meter->end_ns ?: clock_now_ns()) - meter->start_ns;
	size_t first = block->counts.count;
	block->elapsed_s = (double)elapsed_ns / NS_PER_S;
	struct error *err = meter->backend->read(meter->source, block);
	for (size_t i = first; !err && i < block->counts.count; i++)
		complete(meter, elapsed_ns, &block->counts.items[i]);
	return err;
}

struct error *meter_finish(struct meter *meter, struct count_block *block)
{
	bool has_ended;
	return meter_wait(meter, -1, &has_ended) ?: meter_read(meter, block);
}

const struct meter_request *meter_request(const struct meter *meter)
{
	return &meter->request;
}

struct sampling_mode meter_sampling_mode(const struct meter *meter)
{
	return meter->mode;
}

int meter_wait_status(const struct meter *meter)
{
	return meter->wait_status;
}

bool meter_was_interrupted(const struct meter *meter)
{
	return meter->was_interrupted;
}
