#include "pmu/group.h"

#include "pmu/access.h"

#include <errno.h>
#include <math.h>
#include <sys/ioctl.h>

struct group_member {
	int fds[MAX_CORE_PMUS];
	bool is_open, lacks_kernel;
};

struct group {
	const struct event *events;
	struct group_place place;
	uint64_t read_format;
	int leaders[MAX_CORE_PMUS]; // Borrowed from the members.
	size_t kind_count, count;
	struct group_member members[];
};

static bool is_refusal(int code)
{
	return code == EACCES || code == EPERM;
}

static bool means_unsupported(int code)
{
	return code == ENOENT || code == EOPNOTSUPP || code == EINVAL || code == ENODEV ||
	       code == ENXIO;
}

// These happen only in the kernel, so without it they would read 0.
static bool needs_kernel(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_TRACEPOINT ||
	       (attr->type == PERF_TYPE_SOFTWARE &&
		(attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		 attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
		 attr->config == PERF_COUNT_SW_CGROUP_SWITCHES));
}

static struct perf_event_attr make_attr(const struct group *group, const struct event *event,
					size_t kind, bool leads)
{
	struct perf_event_attr attr = event->attr;
	if (event->variant_count) {
		const struct event_code *code = &event->variants[kind].code;
		attr.type = code->type;
		attr.config = code->config[0];
		attr.config1 = code->config[1];
		attr.config2 = code->config[2];
	}
	if (!attr.sample_period)
		attr.precise_ip = 0;
	attr.read_format = group->read_format;
	attr.inherit = group->place.is_inherited;
	attr.disabled = leads;
	attr.enable_on_exec = leads && group->place.starts_on_exec;
	// The kernel wants one clock for a whole group.
	attr.use_clockid = group->events->attr.use_clockid;
	attr.clockid = group->events->attr.clockid;
	return attr;
}

// Excludes the kernel, or guests, if the event opens only so and its modifiers allow that.
// Leaves attr as it was last tried.
static int open_with_fallbacks(struct perf_event_attr *attr, const struct event *event,
			       struct group_place place, int leader)
{
	for (;;) {
		int fd = access_open(attr, place.tid, place.cpu, leader);
		if (fd >= 0)
			return fd;
		if (is_refusal(errno) && !attr->exclude_kernel && !event->names_privilege) {
			attr->exclude_kernel = attr->exclude_hv = true;
			attr->exclude_callchain_kernel = true;
		} else if (errno == EOPNOTSUPP && !attr->exclude_guest && !attr->exclude_host) {
			attr->exclude_guest = true; // Some PMUs cannot count guests.
		} else {
			return -1;
		}
	}
}

static struct error *open_member(struct group *group, size_t index, size_t kind)
{
	const struct event *event = &group->events[index];
	struct group_member *member = &group->members[index];
	int *leader = &group->leaders[kind];
	struct perf_event_attr attr = make_attr(group, event, kind, *leader < 0);
	AUTO_FD int fd = open_with_fallbacks(&attr, event, group->place, *leader);
	int code = errno;
	member->lacks_kernel = attr.exclude_kernel && !event->attr.exclude_kernel;
	if (fd >= 0) {
		if (member->lacks_kernel && needs_kernel(&attr))
			return NULL;
		member->is_open = true;
		member->fds[kind] = take_fd(&fd);
		if (*leader < 0)
			*leader = member->fds[kind];
		return NULL;
	}
	if (!means_unsupported(code))
		return access_explain(error_os(code, "cannot count %s", event->name), &attr,
				      group->place.tid);
	attr = make_attr(group, event, kind, true);
	if (*leader < 0 || (fd = open_with_fallbacks(&attr, event, group->place, -1)) < 0)
		return NULL;
	struct error *err =
		error_new("%s does not fit in one group with %s", event->name, group->events->name);
	err->code = E2BIG;
	return error_hint(err, "The CPU has too few counters for that. Use smaller groups.");
}

static struct error *open_kind(struct group *group, size_t kind)
{
	for (size_t i = 0; i < group->count; i++) {
		const struct event *event = &group->events[i];
		if (event->is_absent || (event->variant_count && !event->variants[kind].exists))
			continue;
		struct error *err = open_member(group, i, kind);
		if (err)
			return err;
	}
	return NULL;
}

// Whether the kernel's group for this kind of core would hold an event that only runs there.
static bool is_bound_to_kind(const struct group *group, size_t kind)
{
	for (size_t i = 0; i < group->count; i++)
		if (group->events[i].variant_count && group->members[i].fds[kind] >= 0)
			return true;
	return false;
}

static void close_kind(struct group *group, size_t kind)
{
	for (size_t i = group->count; i-- > 0;)
		close_fd(&group->members[i].fds[kind]);
	group->leaders[kind] = -1;
}

static struct error *open_variants(struct group *group, const struct event *model)
{
	int cpu = group->place.cpu;
	bool has_any = false;
	group->kind_count = model->variant_count;
	for (size_t kind = 0; kind < group->kind_count; kind++) {
		if (cpu >= 0 && !CPU_ISSET(cpu, &model->variants[kind].cpus))
			continue;
		struct error *err = open_kind(group, kind);
		if (err)
			return err;
		// Software events by themselves would run on every core, and be counted twice.
		bool is_last_chance = !has_any && kind + 1 == group->kind_count;
		if (cpu < 0 && !is_bound_to_kind(group, kind) && !is_last_chance)
			close_kind(group, kind);
		has_any |= group->leaders[kind] >= 0;
	}
	return NULL;
}

struct error *group_open(const struct event *events, size_t count, struct group_place place,
			 struct group **out)
{
	size_t size = sizeof(struct group) + count * sizeof(struct group_member);
	AUTO(group_free) struct group *group = xcalloc(1, size);
	*group = (struct group){ events, place, .kind_count = 1, .count = count };
	group->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
			     (events->attr.read_format & PERF_FORMAT_LOST);
	// A child that was born while the group was half open would make it unreadable as a whole.
	if (!place.is_inherited || events->attr.sample_type & PERF_SAMPLE_READ)
		group->read_format |= PERF_FORMAT_GROUP;
	memset(group->leaders, -1, sizeof(group->leaders));
	const struct event *model = NULL;
	for (size_t i = 0; i < count; i++) {
		memset(group->members[i].fds, -1, sizeof(group->members[i].fds));
		if (events[i].variant_count)
			model = &events[i];
	}
	struct error *err = model ? open_variants(group, model) : open_kind(group, 0);
	if (!err)
		*out = take(&group);
	return err;
}

void group_free(struct group *group)
{
	for (size_t kind = 0; group && kind < group->kind_count; kind++)
		close_kind(group, kind);
	free(group);
}

static void ioctl_leaders(const struct group *group, unsigned long command)
{
	for (size_t kind = 0; kind < group->kind_count; kind++)
		if (group->leaders[kind] >= 0)
			ioctl(group->leaders[kind], command, 0);
}

void group_enable(const struct group *group)
{
	ioctl_leaders(group, PERF_EVENT_IOC_ENABLE);
}

void group_disable(const struct group *group)
{
	ioctl_leaders(group, PERF_EVENT_IOC_DISABLE);
}

bool group_has(const struct group *group, size_t member)
{
	return group->members[member].is_open;
}

size_t group_kinds_with(const struct group *group, size_t member)
{
	size_t kinds = 0;
	for (size_t kind = 0; kind < group->kind_count; kind++)
		kinds += group->members[member].fds[kind] >= 0;
	return kinds;
}

bool group_lacks_kernel(const struct group *group, size_t member)
{
	return group->members[member].lacks_kernel;
}

int group_descriptor(const struct group *group)
{
	for (size_t kind = 0; kind < group->kind_count; kind++)
		if (group->members->fds[kind] >= 0)
			return group->members->fds[kind];
	return -1;
}

// Both of the kernel's layouts begin with three words, of which the last two are the times.
enum { ENABLED = 1, RUNNING = 2, HEAD_WORDS = 3 };

static struct error *read_words(int fd, uint64_t *words, size_t count)
{
	// A group cannot be read while a child's copy of it is being made or unmade.
	enum { TRIES = 200, PAUSE_US = 500 };
	ssize_t size = read(fd, words, count * sizeof(*words));
	for (int try = 0; size < 0 && errno == ECHILD && try < TRIES; try++) {
		usleep(PAUSE_US);
		size = read(fd, words, count * sizeof(*words));
	}
	if (size == 0) { // A pinned event that found no counter.
		memset(words, 0, count * sizeof(*words));
		words[ENABLED] = 1;
	}
	return size < 0 ? error_os(errno, "cannot read a counter") : NULL;
}

static struct error *add_kind(const struct group *group, size_t kind, struct kind_readings *sums)
{
	bool is_whole = group->read_format & PERF_FORMAT_GROUP;
	bool has_lost = group->read_format & PERF_FORMAT_LOST;
	size_t word_count = HEAD_WORDS + 2 * group->count;
	AUTO_FREE uint64_t *words = xcalloc(word_count, sizeof(*words));
	const uint64_t *next = words + HEAD_WORDS;
	for (size_t i = 0; i < group->count; i++) {
		int fd = group->members[i].fds[kind];
		if (fd < 0)
			continue;
		if (!is_whole || fd == group->leaders[kind]) {
			struct error *err = read_words(fd, words, word_count);
			if (err)
				return err;
		}
		struct reading reading = { is_whole ? *next++ : words[0], words[ENABLED],
					   words[RUNNING] };
		reading_add(&sums[i].on[kind], &reading);
		if (has_lost)
			sums[i].lost_samples += is_whole ? *next++ : *next;
	}
	return NULL;
}

struct error *group_add_readings(const struct group *group, struct kind_readings *sums)
{
	struct error *err = NULL;
	for (size_t kind = 0; !err && kind < group->kind_count; kind++)
		err = add_kind(group, kind, sums);
	return err;
}

struct error *group_read(const struct group *group, struct reading *readings)
{
	AUTO_FREE struct kind_readings *sums = xcalloc(group->count, sizeof(*sums));
	struct error *err = group_add_readings(group, sums);
	for (size_t i = 0; !err && i < group->count; i++) {
		// Each kind is enabled throughout, and runs while the thread is on its cores. They
		// are enabled one after another, so only the shortest time is common to all.
		struct reading *total = &readings[i];
		*total = (struct reading){ 0 };
		for (size_t kind = 0; kind < group->kind_count; kind++) {
			const struct reading *part = &sums[i].on[kind];
			total->value += part->value;
			total->running_ns += part->running_ns;
			if (part->enabled_ns &&
			    (!total->enabled_ns || part->enabled_ns < total->enabled_ns))
				total->enabled_ns = part->enabled_ns;
		}
	}
	return err;
}

struct count *group_add_count(const struct group *group, size_t member, const struct reading *parts,
			      size_t part_count, struct count_block *block)
{
	const struct event *event = &group->events[member];
	struct count *count = count_block_add(block, event->name, event->source, NAN);
	count->is_time = event->is_time;
	count->stand_in = event->stand_in;
	// The clocks run on in the kernel, whatever they are told.
	count->lacks_kernel = group_lacks_kernel(group, member) && !event->is_time;
	if (group_has(group, member)) {
		reading_estimate(parts, part_count, count);
		count->value *= event->scale;
	} else {
		count->state = COUNT_UNSUPPORTED;
		count->running_share = 0;
	}
	return count;
}

struct error *group_count(const struct group *group, struct count_block *block)
{
	AUTO_FREE struct reading *readings = xcalloc(group->count, sizeof(*readings));
	struct error *err = group_read(group, readings);
	for (size_t i = 0; !err && i < group->count; i++)
		group_add_count(group, i, &readings[i], 1, block);
	return err;
}
