#include "pmu/plan.h"

#include "arch/machine.h"
#include "base/notice.h"
#include "pmu/access.h"
#include "pmu/dead.h"
#include "pmu/group.h"
#include "pmu/topdown.h"

#include <errno.h>
#include <time.h>

enum {
	DEFAULT_STACK_SIZE = 32 << 10,
	MAX_STACK_SIZE = 63 << 10,     // The kernel trims a copy so that its record fits in 64 KiB.
	LEAST_CLOCK_PERIOD_NS = 10000, // The kernel rounds up to this, without saying.
};

// We never exec, but when Arm's driver checks that a group fits, it counts a disabled leader only
// if that is to start on exec.
static const struct group_place this_thread = { .cpu = -1, .starts_on_exec = true };

static bool is_too_large(const struct event *members, size_t size)
{
	AUTO(group_free) struct group *group = NULL;
	struct error *err = group_open(members, size, this_thread, &group);
	bool lacks_counters = err && err->code == E2BIG;
	error_free(err); // Any other failure will come again, and be explained then.
	return lacks_counters;
}

// The kernel checks a group against an idle PMU, so one that needs the watchdog's counter opens,
// and then never runs.
static bool is_too_large_beside_watchdog(const struct event *members, size_t size)
{
	AUTO_EVENTS event_vec watchdog = { 0 };
	if (!access_has_watchdog() || error_discard(events_parse("cycles", &watchdog)))
		return false;
	AUTO_VEC event_vec both = { 0 };
	memcpy(vec_extend(&both, size), members, size * sizeof(*members));
	vec_push(&both, watchdog.items[0]);
	return is_too_large(both.items, both.count);
}

static void fit_group(struct event *members, size_t size)
{
	bool is_crowded = is_too_large_beside_watchdog(members, size);
	if (members->is_weak && (is_crowded || is_too_large(members, size))) {
		for (size_t i = 1; i < size; i++)
			members[i].joins_previous = false;
	} else if (is_crowded && !is_too_large(members, size)) {
		NOTICE_ONCE(
			"the group of %s needs the counter that the NMI watchdog holds, and may never run. Use a smaller group, or 'sudo sysctl kernel.nmi_watchdog=0'.",
			members->name);
	}
}

void plan_groups(event_vec *events, const struct sampling *sampling)
{
	if (!sampling_is_wanted(sampling)) {
		topdown_add_leaders(events);
	} else if (sampling->wants_counts) { // A sample carries the counts of its own group alone.
		events->items[0].is_weak = false;
		for (size_t i = 1; i < events->count; i++)
			events->items[i].joins_previous = true;
	}
	for (size_t first = 0, size; first < events->count; first += size) {
		size = events_group_size(events, first);
		if (size > 1)
			fit_group(&events->items[first], size);
	}
}

struct event plan_dummy_event(void)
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

static void ask_for_samples(struct event *event, const struct sampling *sampling,
			    unsigned precision)
{
	struct perf_event_attr *attr = &event->attr;
	ask_for_stamps(attr);
	attr->sample_type |= PERF_SAMPLE_IP;
	attr->precise_ip = precision;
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
		attr->exclude_callchain_user = !precision; // For a sample's interrupted_at.
		attr->sample_regs_user = ARCH_SAMPLED_REGISTERS;
		attr->sample_stack_user =
			MIN(sampling->stack_size ?: DEFAULT_STACK_SIZE, MAX_STACK_SIZE) / 8 * 8;
	}
	if (sampling->wants_counts)
		attr->sample_type |= PERF_SAMPLE_READ;
}

// On how many kinds of core.
static size_t count_openings(const struct event *event, struct group_place place)
{
	AUTO(group_free) struct group *group = NULL;
	return error_discard(group_open(event, 1, place, &group)) ? 0 : group_kinds_with(group, 0);
}

static bool opens(const struct event *event, struct group_place place)
{
	return count_openings(event, place) > 0;
}

static unsigned most_precision(const struct event *event, const struct sampling *sampling)
{
	if (event->source != SOURCE_HARDWARE || event->attr.type == PERF_TYPE_BREAKPOINT)
		return 0;
	unsigned offered = pmu_most_precision(), named = event->attr.precise_ip;
	if (named)
		return MIN(named, offered);
	return sampling->wants_precision ? offered : 0;
}

// Takes the highest precision that costs no kind of core its samples. False if it cannot sample.
static bool choose_precision(struct event *event, const struct sampling *sampling)
{
	unsigned most = most_precision(event, sampling);
	ask_for_samples(event, sampling, 0);
	size_t kinds = count_openings(event, this_thread);
	for (unsigned precision = most; precision > 0; precision--) {
		struct event precise = *event;
		ask_for_samples(&precise, sampling, precision);
		if (count_openings(&precise, this_thread) >= MAX(kinds, 1)) {
			*event = precise;
			return !event_is_dead(event);
		}
	}
	return kinds && !event_is_dead(event);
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
	struct event tracker = plan_dummy_event();
	struct perf_event_attr *attr = &tracker.attr;
	ask_for_stamps(attr);
	attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = true;
	attr->build_id = true; // From Linux 5.12.
	attr->build_id = opens(&tracker, this_thread);
	return tracker;
}

struct error *plan_sampling(event_vec *events, const struct sampling *sampling,
			    struct sampling_plan *out)
{
	struct event *leader = events->items;
	bool is_cycles = leader->attr.type == PERF_TYPE_HARDWARE &&
			 leader->attr.config == PERF_COUNT_HW_CPU_CYCLES && !leader->is_absent;
	bool works = choose_precision(leader, sampling);
	if (!works && is_cycles) {
		become_clock(leader);
		works = choose_precision(leader, sampling);
	}
	AUTO(group_free) struct group *group = NULL;
	struct error *err = group_open(leader, 1, this_thread, &group);
	if (err)
		return err;
	if (!works) {
		err = error_new("this machine cannot sample %s", leader->name);
		err->code = EOPNOTSUPP;
		if (leader->attr.type == PERF_TYPE_BREAKPOINT)
			return error_hint(
				err,
				"A watchpoint takes 1, 2, 4 or 8 bytes at a multiple of that, and on x86 either w or rw.");
		return error_hint(
			err,
			"Try cpu-clock, or --simulate. 'perfguard doctor' says what works here.");
	}
	leader->attr.read_format = PERF_FORMAT_LOST; // From Linux 6.0.
	if (!opens(leader, this_thread))
		leader->attr.read_format = 0;
	const struct perf_event_attr *attr = &leader->attr;
	out->mode = (struct sampling_mode){
		.event = leader->name,
		.source = leader->source,
		.precision = attr->precise_ip,
		.covers_kernel = !attr->exclude_kernel && !group_lacks_kernel(group, 0),
		.period = attr->freq ? 0 : attr->sample_period,
		.frequency_hz = attr->freq ? attr->sample_freq : 0,
	};
	out->is_inherited = opens(leader, (struct group_place){ .cpu = -1, .is_inherited = true });
	out->tracker = plan_tracker();
	return NULL;
}

char *plan_default_events(void)
{
	static const char always[] =
		"task-clock,context-switches,cpu-migrations,page-faults,{cycles,instructions}:W";
	// The two sides of a ratio should take their turns together.
	static const char misses[] = "{branches,branch-misses}:W,"
				     "{L1-dcache-loads,L1-dcache-load-misses}:W,"
				     "{LLC-loads,LLC-load-misses}:W,cache-misses";
	static const char stalls[] = "stalled-cycles-frontend,stalled-cycles-backend";
	struct core_pmus cores = pmu_cores();
	if (!cores.count)
		return xstrdup(always);
	return xasprintf("%s,%s,%s", always, misses, topdown_group(cores.items[0].name) ?: stalls);
}
