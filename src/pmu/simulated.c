// The simulated PMU as a source of events: reads the records that the Valgrind tool writes.
#include "pmu/backend.h"
#include "pmu/event.h"
#include "pmu/simulation.h"
#include "pmu/simulator.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>

enum { PIPE_SIZE = 1 << 20 };

struct wanted_event {
	char *name;
	bool is_supported;
	enum simulated_event event;
};

struct simulated {
	const struct meter_request *request;
	VEC(struct wanted_event) wanted;
	string_vec command;
	int read_fd, write_fd;
	bool has_counted;
	uint64_t totals[SIM_EVENT_COUNT];
	double *sample_counts; // One for each wanted event.
	size_t buffered;
	char buffer[PIPE_SIZE + WIRE_MAX_RECORD];
};

static void destroy(void *context)
{
	struct simulated *self = context;
	VEC_EACH(wanted, &self->wanted)
		free(wanted->name);
	vec_free(&self->wanted);
	strings_free(&self->command);
	close_fd(&self->read_fd);
	close_fd(&self->write_fd);
	free(self->sample_counts);
	free(self);
}
DEFINE_AUTO(struct simulated *, destroy)

// An event that only hardware has is unsupported, but a name that nothing has is a mistake.
static struct error *check_exists_elsewhere(const char *name)
{
	AUTO_EVENTS event_vec events = { 0 };
	if (!strpbrk(name, "*?[") && !error_discard(events_parse(name, &events)))
		return NULL;
	AUTO_STRINGS string_vec names = { 0 };
	for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++)
		vec_push(&names, xstrdup(simulated_event_name(event)));
	struct error *err = error_new("the simulated PMU has no event '%s'", name);
	return error_hint(spelling_suggest(err, name, &names),
			  "'perfguard stat --simulate --list' gives its events.");
}

static bool excludes_user(const struct listed_event *listed)
{
	AUTO_FREE char *modifiers =
		xasprintf("%s%s", strchrnul(listed->text, ':'), listed->group_modifiers ?: "");
	return strpbrk(modifiers, "kh") && !strchr(modifiers, 'u');
}

static struct error *choose_events(struct simulated *self)
{
	AUTO_SPELLINGS spelling_vec list = { 0 };
	struct error *err = spelling_split(self->request->events ?: "instructions", &list);
	for (size_t i = 0; !err && i < list.count; i++) {
		struct wanted_event *wanted = vec_extend(&self->wanted, 1);
		wanted->name = xstrdup(list.items[i].text);
		if (simulated_event_find(wanted->name, &wanted->event))
			wanted->is_supported = !excludes_user(&list.items[i]);
		else
			err = check_exists_elsewhere(wanted->name);
	}
	return err;
}

// How many of the event a second would roughly hold.
static uint64_t usual_rate_hz(enum simulated_event event)
{
	if (event == SIM_INSTRUCTIONS)
		return 1000000000;
	if (event == SIM_SYSCALLS || event == SIM_PAGE_FAULTS || event == SIM_INTERRUPTS)
		return 1;
	bool is_miss = event >= SIM_BRANCH_MISSES;
	return is_miss ? 1000000 : 100000000;
}

// There is no time here, so a frequency becomes an odd period, out of step with loops.
static uint64_t choose_period(const struct sampling *sampling, enum simulated_event event)
{
	if (sampling->period || !sampling->frequency_hz)
		return sampling->period;
	return (usual_rate_hz(event) / sampling->frequency_hz) | 1;
}

static struct error *choose_settings(const struct simulated *self, struct wire_settings *out)
{
	static uint64_t runs;
	const struct simulation *simulation = self->request->simulation;
	const struct sampling *sampling = &self->request->sampling;
	const struct wanted_event *leader = &self->wanted.items[0];
	struct wire_settings settings = {
		.period = choose_period(sampling, leader->event),
		.interrupt_period = simulation->interrupt_period ?: DEFAULT_INTERRUPT_PERIOD,
		.seed = hash_mix(hash_mix(0, simulation->seed), ++runs),
		.planted = simulation->planted,
	};
	if (settings.period && !leader->is_supported)
		return error_hint(error_new("the simulated PMU cannot sample %s", leader->name),
				  "It has no cycles and no clock. Sample instructions instead.");
	if (settings.period) {
		settings.sampled_event = leader->event;
		settings.wants_stacks = sampling->wants_stacks;
	}
	VEC_EACH(wanted, &self->wanted) {
		if (!wanted->is_supported)
			continue;
		settings.events |= EVENT_BIT(wanted->event);
		if (settings.planted.events[wanted->event].per_page_fault)
			settings.events |= EVENT_BIT(SIM_PAGE_FAULTS);
	}
	*out = settings;
	return NULL;
}

static struct error *open_pipe(struct simulated *self)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_os(errno, "cannot make a pipe for the simulated PMU");
	self->read_fd = ends[0];
	self->write_fd = ends[1];
	fcntl(self->read_fd, F_SETFL, O_NONBLOCK);
	fcntl(self->read_fd, F_SETPIPE_SZ, PIPE_SIZE); // If refused, the tool waits more often.
	return NULL;
}

static bool is_precise(const struct simulated *self)
{
	return self->request->simulation->planted.skid_max == 0;
}

static struct error *create(const struct meter_request *request, struct sampling_mode *mode,
			    void **out)
{
	if (!request->command)
		return error_hint(error_new("the simulated PMU cannot join a running process"),
				  "Give the command to start, after --.");
	AUTO(destroy) struct simulated *self = xcalloc(1, sizeof(*self));
	self->request = request;
	self->read_fd = self->write_fd = -1;
	struct wire_settings settings;
	struct error *err = choose_events(self);
	if (!err)
		err = choose_settings(self, &settings) ?: open_pipe(self);
	if (!err)
		err = simulator_prepare(&settings, self->write_fd, request->command,
					&self->command);
	if (err)
		return err;
	self->sample_counts = xcalloc(self->wanted.count, sizeof(double));
	*mode = (struct sampling_mode){ .event = self->wanted.items->name,
					.source = SOURCE_SIMULATED,
					.precision = is_precise(self) ? 3 : 0,
					.period = settings.period };
	*out = take(&self);
	return NULL;
}

static void prepare_child(void *context, char **path, char ***argv)
{
	struct simulated *self = context;
	fcntl(self->write_fd, F_SETFD, 0);
	*argv = self->command.items;
	*path = **argv;
}

// Our end for writing stays open, so that poll never reports a hang-up while the command runs.
static struct error *attach(void *context, pid_t pid)
{
	return NULL;
}

static void list_descriptors(void *context, pollfd_vec *fds)
{
	const struct simulated *self = context;
	vec_push(fds, (struct pollfd){ .fd = self->read_fd, .events = POLLIN });
}

static void deliver_sample(struct simulated *self, const struct wire_record *record)
{
	const struct sampling *sampling = &self->request->sampling;
	const struct wire_sample *taken = &record->sample;
	struct sample sample = {
		.pid = record->header.pid,
		.tid = record->header.tid,
		.time_ns = taken->time_ns,
		.address = taken->chain[0],
		.is_precise = is_precise(self),
		.period = taken->period,
	};
	if (sampling->wants_stacks) {
		sample.chain = taken->chain;
		sample.chain_length =
			(record->header.size - offsetof(struct wire_record, sample.chain)) /
			sizeof(uint64_t);
	}
	if (sampling->wants_counts) {
		double *count = self->sample_counts;
		VEC_EACH(wanted, &self->wanted)
			*count++ =
				wanted->is_supported ? (double)taken->counts[wanted->event] : NAN;
		sample.counts = self->sample_counts;
		sample.event_count = self->wanted.count;
	}
	sampling->sink.on_sample(sampling->sink.context, &sample);
}

static void deliver(struct simulated *self, struct wire_record *record)
{
	const struct sample_sink *sink = &self->request->sampling.sink;
	enum wire_kind kind = record->header.kind;
	pid_t pid = record->header.pid, tid = record->header.tid;
	if (kind == WIRE_COUNTS) {
		self->has_counted = true;
		for (size_t event = 0; event < SIM_EVENT_COUNT; event++)
			self->totals[event] += record->counts[event];
	} else if (kind == WIRE_SAMPLE && sink->on_sample) {
		deliver_sample(self, record);
	} else if (kind == WIRE_MAPPING && sink->on_mapping) {
		struct wire_mapping *mapping = &record->mapping;
		mapping->path[sizeof(mapping->path) - 1] = '\0';
		sink->on_mapping(sink->context,
				 &(struct sampled_mapping){ pid, mapping->start, mapping->size,
							    mapping->file_offset, mapping->path });
	} else if (kind == WIRE_FORK && sink->on_fork) {
		sink->on_fork(sink->context, record->parent, pid, tid);
	} else if (kind == WIRE_EXEC && sink->on_name) {
		sink->on_name(sink->context, pid, tid, true);
	} else if (kind == WIRE_EXIT && sink->on_exit) {
		sink->on_exit(sink->context, pid, tid);
	}
}

static bool is_sound(const struct wire_header *header)
{
	size_t least = sizeof(*header), most = sizeof(struct wire_record);
	if (header->kind == WIRE_SAMPLE) {
		least = offsetof(struct wire_record, sample.chain[1]);
		most = offsetof(struct wire_record, sample) + sizeof(struct wire_sample);
	}
	return header->kind <= WIRE_EXIT && header->size >= least && header->size <= most;
}

// Reads once, and at most a pipeful, so that a busy program cannot keep signals waiting.
static struct error *drain(void *context, bool is_last)
{
	struct simulated *self = context;
	ssize_t size = read(self->read_fd, self->buffer + self->buffered, PIPE_SIZE);
	if (size < 0)
		return errno == EAGAIN ? NULL : error_os(errno, "cannot read the simulated PMU");
	const char *next = self->buffer, *end = self->buffer + self->buffered + size;
	struct wire_record record = { 0 };
	while ((size_t)(end - next) >= sizeof(record.header)) {
		memcpy(&record.header, next, sizeof(record.header));
		if (!is_sound(&record.header))
			return error_hint(
				error_new("the simulated PMU sent a damaged record"),
				"Use the perfguard-sim that was built with this perfguard.");
		if ((size_t)(end - next) < record.header.size)
			break;
		memcpy(&record, next, record.header.size);
		next += record.header.size;
		deliver(self, &record);
	}
	self->buffered = (size_t)(end - next);
	memmove(self->buffer, next, self->buffered);
	return NULL;
}

static struct error *read_counts(void *context, struct count_block *block)
{
	const struct simulated *self = context;
	VEC_EACH(wanted, &self->wanted) {
		struct count *count = count_block_add(block, wanted->name, SOURCE_SIMULATED, NAN);
		if (!wanted->is_supported)
			count->state = COUNT_UNSUPPORTED;
		else if (!self->has_counted)
			count->state = COUNT_NEVER_RAN;
		else
			count->value = (double)self->totals[wanted->event];
	}
	return NULL;
}

const struct backend simulated_backend = {
	.create = create,
	.prepare_child = prepare_child,
	.attach = attach,
	.list_descriptors = list_descriptors,
	.drain = drain,
	.read = read_counts,
	.destroy = destroy,
};
