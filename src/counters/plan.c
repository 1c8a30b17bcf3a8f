#include "counters/plan.h"

#include "counters/access.h"
#include "counters/dead.h"
#include "counters/group.h"

#ifdef __aarch64__
#include "arch/arm64/sampled.h"
#else
#include "arch/x86_64/sampled.h"
#endif

#include <errno.h>
#include <time.h>

enum {
	DEFAULT_STACK_SIZE = 32 << 10,
	MAX_STACK_SIZE = 60 << 10,     // A whole record must fit in 64 KiB.
	LEAST_CLOCK_PERIOD_NS = 10000, // The kernel rounds up to this, without saying.
};

static const struct group_place ourselves = { .cpu = -1 };

void plan_groups(event_vec *events)
{
	for (size_t first = 0, size; first < events->count; first += size) {
		size = events_group_size(events, first);
		struct event *members = &events->items[first];
		if (size == 1 || !members->is_weak)
			continue;
		AUTO(group_free) struct group *group = NULL;
		if (error_discard(group_open(members, size, ourselves, &group)))
			for (size_t i = 1; i < size; i++)
				members[i].joins_previous = false;
	}
}

struct event plan_stopwatch(void)
{
	return (struct event){ .name = "events",
			       .source = SOURCE_SOFTWARE,
			       .attr = { .type = PERF_TYPE_SOFTWARE,
					 .config = PERF_COUNT_SW_DUMMY,
					 .exclude_kernel = true,
					 .exclude_hv = true } };
}

static void ask_for_stamps(struct perf_event_attr *attr)
{
	attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr->sample_id_all = true;
	attr->use_clockid = true;
	attr->clockid = CLOCK_MONOTONIC;
}

static void ask_for_samples(struct event *event, const struct sampling *sampling)
{
	struct perf_event_attr *attr = &event->attr;
	ask_for_stamps(attr);
	attr->sample_type |= PERF_SAMPLE_IP;
	if (sampling->period) {
		// Asking for PERF_SAMPLE_PERIOD too would make a software event ignore the period.
		attr->sample_period =
			MAX(sampling->period, event->is_time ? LEAST_CLOCK_PERIOD_NS : 1);
	} else {
		uint64_t most_hz = access_setting("kernel/perf_event_max_sample_rate", INT32_MAX);
		attr->freq = true;
		attr->sample_freq = MIN(sampling->frequency_hz, most_hz);
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	}
	if (sampling->wants_stacks) {
		attr->sample_type |=
			PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->exclude_callchain_user = true;
		attr->sample_regs_user = SAMPLED_REGISTERS;
		attr->sample_stack_user =
			MIN(sampling->stack_size ?: DEFAULT_STACK_SIZE, MAX_STACK_SIZE) / 8 * 8;
	}
	if (sampling->wants_counts)
		attr->sample_type |= PERF_SAMPLE_READ;
}

static bool opens(const struct event *event, struct group_place place)
{
	AUTO(group_free) struct group *group = NULL;
	return !error_discard(group_open(event, 1, place, &group)) && group_has(group, 0);
}

static bool settle_precision(struct event *event, const struct sampling *sampling)
{
	ask_for_samples(event, sampling);
	unsigned wanted = sampling->wants_precision ? 3 : event->attr.precise_ip;
	bool has_levels =
		event->source == SOURCE_HARDWARE && event->attr.type != PERF_TYPE_BREAKPOINT;
	for (int level = has_levels ? (int)MIN(wanted, pmu_most_precision()) : 0; level >= 0;
	     level--) {
		event->attr.precise_ip = level;
		if (opens(event, ourselves))
			return !event_is_dead(event);
	}
	return false;
}

static void become_clock(struct event *event)
{
	free(event->name);
	*event = (struct event){ .name = xstrdup("cpu-clock"),
				 .source = SOURCE_SOFTWARE,
				 .is_time = true,
				 .names_privilege = event->names_privilege,
				 .scale = 1,
				 .attr = { .type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_CPU_CLOCK,
					   .exclude_user = event->attr.exclude_user,
					   .exclude_kernel = event->attr.exclude_kernel } };
}

static struct event plan_tracker(void)
{
	struct event tracker = plan_stopwatch();
	struct perf_event_attr *attr = &tracker.attr;
	ask_for_stamps(attr);
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
	attr->build_id = true; // From Linux 5.12.
	attr->build_id = opens(&tracker, ourselves);
	return tracker;
}

struct error *plan_sampling(event_vec *events, const struct sampling *sampling,
			    struct sampling_plan *out)
{
	struct event *leader = events->items;
	bool is_cycles = leader->attr.type == PERF_TYPE_HARDWARE &&
			 leader->attr.config == PERF_COUNT_HW_CPU_CYCLES && !leader->is_absent;
	bool works = settle_precision(leader, sampling);
	if (!works && is_cycles) {
		become_clock(leader);
		works = settle_precision(leader, sampling);
	}
	AUTO(group_free) struct group *group = NULL;
	struct error *err = group_open(leader, 1, ourselves, &group);
	if (err)
		return err;
	if (!works) {
		err = error_new("this machine cannot sample %s", leader->name);
		err->code = EOPNOTSUPP;
		return error_hint(
			err,
			"Try cpu-clock, or --simulate. 'perfguard doctor' says what works here.");
	}
	leader->attr.read_format = PERF_FORMAT_LOST; // From Linux 6.0.
	if (!opens(leader, ourselves))
		leader->attr.read_format = 0;
	for (size_t i = 1; sampling->wants_counts && i < events->count; i++)
		events->items[i].joins_previous = true;
	*out = (struct sampling_plan){
		.mode = { leader->name, leader->source, leader->attr.precise_ip,
			  !leader->attr.exclude_kernel && !group_lacks_kernel(group, 0),
			  .period = leader->attr.freq ? 0 : leader->attr.sample_period,
			  .frequency_hz = leader->attr.freq ? leader->attr.sample_freq : 0 },
		.is_inherited =
			opens(leader, (struct group_place){ .cpu = -1, .is_inherited = true }),
		.tracker = plan_tracker(),
	};
	return NULL;
}
