// The backend that asks the kernel.
#include "base/file.h"
#include "base/proc.h"
#include "pmu/access.h"
#include "pmu/dead.h"
#include "pmu/existing.h"
#include "pmu/plan.h"
#include "pmu/sampler.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/resource.h>

// A group of events, as opened for one thread, and perhaps one CPU.
struct open_group {
	struct group *group;
	struct group_place place;
	size_t first; // Of its events.
	bool is_tracker;
};

struct kernel_state {
	const struct meter_request *request;
	event_vec events;
	struct core_pmus cores;
	cpu_set_t cpus;
	struct sampling_plan plan;
	struct sampler *sampler; // NULL when only counting.
	VEC(struct open_group) groups;
	struct kind_readings *closed_totals; // For each event, the sum over the closed groups.
	struct error *follow_error;
	pid_t unreported; // A process whose existing threads and mappings the sink has yet to get.
	struct rlimit descriptor_limit;
};

static void destroy(void *self)
{
	struct kernel_state *kernel = self;
	VEC_EACH(opened, &kernel->groups)
		group_free(opened->group);
	vec_free(&kernel->groups);
	sampler_free(kernel->sampler);
	events_free(&kernel->events);
	free(kernel->closed_totals);
	error_free(kernel->follow_error);
	setrlimit(RLIMIT_NOFILE, &kernel->descriptor_limit);
	free(kernel);
}
DEFINE_AUTO(struct kernel_state *, destroy)

static struct error *create(const struct meter_request *request, struct sampling_mode *mode,
			    void **self)
{
	AUTO(destroy) struct kernel_state *kernel = xcalloc(1, sizeof(*kernel));
	kernel->request = request;
	kernel->cores = pmu_cores();
	kernel->cpus = pmu_online_cpus();
	getrlimit(RLIMIT_NOFILE, &kernel->descriptor_limit);
	struct error *err = events_parse(request->events ?: "cycles", &kernel->events)
				    ?: access_check_survival();
	if (err)
		return err;
	plan_groups(&kernel->events, &request->sampling);
	kernel->closed_totals = xcalloc(kernel->events.count, sizeof(*kernel->closed_totals));
	if (sampling_is_wanted(&request->sampling))
		err = plan_sampling(&kernel->events, &request->sampling, &kernel->plan);
	else
		kernel->plan.tracker = plan_dummy_event();
	if (err)
		return err;
	*mode = kernel->plan.mode;
	*self = take(&kernel);
	return NULL;
}

static struct error *add_group(struct kernel_state *kernel, struct open_group opened)
{
	const struct event *events =
		opened.is_tracker ? &kernel->plan.tracker : &kernel->events.items[opened.first];
	size_t count = opened.is_tracker ? 1 : events_group_size(&kernel->events, opened.first);
	struct error *err = group_open(events, count, opened.place, &opened.group);
	if (err)
		return err;
	vec_push(&kernel->groups, opened);
	if (kernel->sampler && opened.place.cpu >= 0)
		return sampler_connect(kernel->sampler, opened.group, opened.place.cpu,
				       opened.is_tracker);
	return NULL;
}

// An inherited event can write to a ring only if it is tied to a CPU.
static struct error *open_on_each_cpu(struct kernel_state *kernel, struct open_group opened)
{
	struct error *err = NULL;
	for (opened.place.cpu = 0; !err && opened.place.cpu < CPU_SETSIZE; opened.place.cpu++)
		if (CPU_ISSET(opened.place.cpu, &kernel->cpus))
			err = add_group(kernel, opened);
	return err;
}

static struct error *open_thread(struct kernel_state *kernel, pid_t tid, bool starts_on_exec)
{
	struct group_place place = { tid, -1, .is_inherited = true, starts_on_exec };
	struct error *err = NULL;
	size_t first = 0;
	// Trackers also tell how long the threads spent on each CPU.
	if (kernel->sampler || kernel->cores.count > 1)
		err = open_on_each_cpu(kernel,
				       (struct open_group){ .place = place, .is_tracker = true });
	if (!err && kernel->sampler) {
		struct open_group opened = { .place = place };
		opened.place.is_inherited = kernel->plan.is_inherited;
		err = open_on_each_cpu(kernel, opened);
		first = events_group_size(&kernel->events, 0);
	}
	for (; !err && first < kernel->events.count;
	     first += events_group_size(&kernel->events, first))
		err = add_group(kernel, (struct open_group){ .place = place, .first = first });
	return err;
}

static void enable_groups(const struct kernel_state *kernel, size_t first)
{
	for (size_t i = first; i < kernel->groups.count; i++)
		group_enable(kernel->groups.items[i].group);
}

static struct error *ignore_esrch(struct error *err)
{
	if (err && err->code == ESRCH)
		error_free(take(&err));
	return err;
}

static void follow_fork(void *context, pid_t parent, pid_t pid, pid_t tid)
{
	struct kernel_state *kernel = context;
	size_t first = kernel->groups.count;
	if (!kernel->follow_error)
		kernel->follow_error = ignore_esrch(
			open_on_each_cpu(kernel, (struct open_group){ .place.tid = tid }));
	enable_groups(kernel, first);
}

static void follow_exit(void *context, pid_t pid, pid_t tid)
{
	struct kernel_state *kernel = context;
	// The first thread's groups stay, to say which events opened.
	if (tid == kernel->groups.items->place.tid)
		return;
	size_t kept = 0;
	VEC_EACH(opened, &kernel->groups) {
		if (opened->place.tid != tid || opened->place.is_inherited) {
			kernel->groups.items[kept++] = *opened;
			continue;
		}
		error_free(group_add_readings(opened->group, kernel->closed_totals));
		group_free(opened->group);
	}
	kernel->groups.count = kept;
}

// Where the kernel cannot hand the sampling on to new threads, we open it as we hear of each.
static struct sample_sink follower_of(struct kernel_state *kernel)
{
	if (kernel->plan.is_inherited)
		return (struct sample_sink){ 0 };
	return (struct sample_sink){ kernel, .on_fork = follow_fork, .on_exit = follow_exit };
}

static struct error *open_process(struct kernel_state *kernel, pid_t pid)
{
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", pid);
	if (!threads.count && kill(pid, 0) < 0 && errno == EPERM)
		return error_hint(
			error_new("process %d is another user's, and /proc hides it", pid),
			"Run as that user, or as root.");
	VEC_EACH(tid, &threads) {
		struct error *err = ignore_esrch(open_thread(kernel, (pid_t)*tid, false));
		if (err)
			return error_wrap(err, "process %d", pid);
	}
	if (!kernel->groups.count)
		return error_hint(error_new("there is no process %d", pid),
				  "Find its ID with pgrep.");
	enable_groups(kernel, 0);
	kernel->unreported = pid;
	return NULL;
}

static struct error *attach(void *self, pid_t pid)
{
	struct kernel_state *kernel = self;
	// Threads, times CPUs, times events, come to many. The command keeps the limit that it had.
	file_allow_all_descriptors();
	if (sampling_is_wanted(&kernel->request->sampling)) {
		struct error *err = sampler_new(
			kernel->events.items, events_group_size(&kernel->events, 0),
			&kernel->request->sampling.sink, follower_of(kernel), &kernel->sampler);
		if (err)
			return err;
	}
	return kernel->request->pid ? open_process(kernel, pid) : open_thread(kernel, pid, true);
}

static void list_descriptors(void *self, pollfd_vec *fds)
{
	const struct kernel_state *kernel = self;
	if (kernel->sampler)
		sampler_list_descriptors(kernel->sampler, fds);
}

// The sums are one for each event, and the times one for each kind of core.
static struct error *add_readings(const struct kernel_state *kernel, struct kind_readings *sums,
				  uint64_t *resident_ns)
{
	VEC_EACH(opened, &kernel->groups) {
		struct kind_readings tracked = { 0 };
		struct error *err = group_add_readings(
			opened->group, opened->is_tracker ? &tracked : &sums[opened->first]);
		if (err)
			return err;
		size_t kind = 0;
		while (opened->is_tracker && kind + 1 < kernel->cores.count &&
		       !CPU_ISSET(opened->place.cpu, &kernel->cores.items[kind].cpus))
			kind++;
		resident_ns[kind] += tracked.on[0].running_ns;
	}
	return NULL;
}

static struct error *drain(void *self, bool is_last)
{
	struct kernel_state *kernel = self;
	if (is_last) // Whatever outlives the command is no part of it.
		VEC_EACH(opened, &kernel->groups)
			group_disable(opened->group);
	if (!kernel->sampler)
		return NULL;
	if (kernel->unreported)
		existing_report(kernel->unreported, &kernel->request->sampling.sink);
	kernel->unreported = 0;
	sampler_drain(kernel->sampler);
	if (!is_last || kernel->follow_error)
		return take(&kernel->follow_error);
	size_t size = kernel->events.count * sizeof(*kernel->closed_totals);
	AUTO_FREE struct kind_readings *sums = xcopy(kernel->closed_totals, size);
	struct error *err = add_readings(kernel, sums, (uint64_t[MAX_CORE_PMUS]){ 0 });
	sampler_report_late_losses(kernel->sampler, sums->lost_samples);
	return err;
}

// An event that is tied to some CPUs is enabled, by the kernel's account, even while the thread is
// on others. Scaling by that would count the same time twice, so this puts in the true times.
static void correct_times(const struct event *event, const uint64_t *resident_ns,
			  struct kind_readings *sum)
{
	if (event->variant_count) {
		for (size_t kind = 0; kind < event->variant_count; kind++)
			reading_set_time_on_cpus(&sum->on[kind], event->variants[kind].exists
									 ? resident_ns[kind]
									 : 0);
		return;
	}
	struct kind_readings whole = { 0 };
	uint64_t whole_ns = 0;
	for (size_t kind = 0; kind < MAX_CORE_PMUS; kind++) {
		reading_add(whole.on, &sum->on[kind]);
		whole_ns += resident_ns[kind];
	}
	reading_set_time_on_cpus(whole.on, whole_ns);
	*sum = whole;
}

// One in which the event opened, if there is any.
static const struct open_group *find_opened(const struct kernel_state *kernel, size_t first,
					    size_t member)
{
	const struct open_group *found = NULL;
	VEC_EACH(opened, &kernel->groups) {
		if (opened->is_tracker || opened->first != first)
			continue;
		found = opened;
		if (group_has(opened->group, member))
			break;
	}
	return found;
}

static void add_group_counts(const struct kernel_state *kernel, size_t first,
			     struct kind_readings *sums, const uint64_t *resident_ns,
			     struct count_block *block)
{
	const struct event *events = &kernel->events.items[first];
	size_t size = events_group_size(&kernel->events, first);
	bool is_tied = kernel->sampler && first == 0;
	for (size_t i = 0; i < size; i++)
		is_tied |= events[i].variant_count > 0;
	for (size_t i = 0; i < size; i++) {
		if (events[i].is_implied)
			continue;
		if (is_tied)
			correct_times(&events[i], resident_ns, &sums[i]);
		const struct open_group *opened = find_opened(kernel, first, i);
		if (!opened) { // The process ended while we were opening its events.
			struct count *count =
				count_block_add(block, events[i].name, events[i].source, NAN);
			count->state = COUNT_NEVER_RAN;
			continue;
		}
		struct count *count =
			group_add_count(opened->group, i, sums[i].on, MAX_CORE_PMUS, block);
		if (count->value == 0 && event_is_dead(&events[i])) {
			count->value = NAN;
			count->state = COUNT_UNSUPPORTED;
			count->trust = TRUST_DEAD;
		}
	}
}

static struct error *read_counts(void *self, struct count_block *block)
{
	const struct kernel_state *kernel = self;
	size_t count = kernel->events.count;
	AUTO_FREE struct kind_readings *sums = xcopy(kernel->closed_totals, count * sizeof(*sums));
	uint64_t resident_ns[MAX_CORE_PMUS] = { 0 };
	struct error *err = add_readings(kernel, sums, resident_ns);
	for (size_t first = 0; !err && first < count;
	     first += events_group_size(&kernel->events, first))
		add_group_counts(kernel, first, &sums[first], resident_ns, block);
	return err;
}

const struct backend kernel_backend = {
	.create = create,
	.attach = attach,
	.list_descriptors = list_descriptors,
	.drain = drain,
	.read = read_counts,
	.destroy = destroy,
};
