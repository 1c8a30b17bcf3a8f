// The facilities that count and sample.
#include "base/file.h"
#include "cli/doctor/checks.h"
#include "pmu/access.h"
#include "pmu/dead.h"
#include "pmu/group.h"
#include "pmu/meter.h"
#include "pmu/plan.h"
#include "pmu/ring.h"
#include "pmu/simulation.h"

#define ENABLE_VIRTUAL_PMU                                                                  \
	"Turn on the virtual PMU: '-cpu host' for QEMU, vpmc.enable = TRUE for VMware, "    \
	"'Set-VMProcessor -Perfmon pmu' for Hyper-V; in a cloud, choose a kind of machine " \
	"with one. Until then, use --simulate."

static long paranoid_level(void)
{
	return access_setting("kernel/perf_event_paranoid", 2);
}

static bool is_virtual(void)
{
	char info[8192];
	return (file_read_into(info, sizeof(info), "/proc/cpuinfo") &&
		strstr(info, " hypervisor")) ||
	       access("/sys/hypervisor/type", F_OK) == 0;
}

static struct error *open_event(const char *spelling, struct group_place place)
{
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	struct error *err = events_parse(spelling, &events);
	if (!err)
		err = group_open(events.items, 1, place, &group);
	if (!err && !group_has(group, 0))
		err = error_new("the kernel cannot count %s", spelling);
	return err;
}

static struct error *try_software_events(struct check_result *result)
{
	check_describe(result, "kernel.perf_event_paranoid is %ld", paranoid_level());
	return open_event("task-clock", THIS_THREAD);
}

static struct error *try_kernel_events(struct check_result *result)
{
	check_describe(result, "the kernel's work for a thread is counted too");
	return open_event("page-faults:k", THIS_THREAD);
}

static struct error *try_cpu_events(struct check_result *result)
{
	check_describe(result, "all that runs on a CPU can be counted");
	return open_event("cpu-clock", (struct group_place){ .tid = -1, .cpu = sched_getcpu() });
}

static struct error *try_sampling(struct check_result *result)
{
	enum { RING_SIZE = 256 << 10, PERIOD_NS = 100000, MOST_TURNS = 200000000 };
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	AUTO(ring_free) struct ring *ring = NULL;
	struct sampling sampling = { .period = PERIOD_NS, .wants_stacks = true };
	struct sampling_plan plan;
	struct error *err = events_parse("cpu-clock", &events);
	if (!err)
		err = plan_sampling(&events, &sampling, &plan);
	if (!err)
		err = group_open(events.items, 1, THIS_THREAD, &group);
	if (!err)
		err = ring_map(group_descriptor(group), RING_SIZE, &ring);
	if (err)
		return err;
	group_enable(group);
	for (long turn = 0; turn < MOST_TURNS && !ring_peek(ring); turn++)
		continue;
	check_describe(result, "up to %ld samples a second",
		       access_setting("kernel/perf_event_max_sample_rate", 0));
	return ring_peek(ring) ? NULL : error_new("the CPU clock opens, and delivers no samples");
}

static struct error *try_pmu(struct check_result *result)
{
	struct error *err = open_event("cycles", THIS_THREAD);
	if (err && !err->code) {
		error_free(err);
		if (is_virtual())
			return error_hint(error_new("this virtual machine has no PMU"),
					  ENABLE_VIRTUAL_PMU);
		return error_hint(error_new("the kernel found no PMU"),
				  "'dmesg | grep -i -e pmu -e \"performance events\"' may say why. "
				  "Until then, use --simulate.");
	}
	struct core_pmus cores = pmu_cores();
	const struct core_pmu *core = &cores.items[0];
	const char *name = *core->design ? core->design : core->name;
	const char *advice = "; 'sysctl kernel.nmi_watchdog=0' would free a counter";
	check_describe(result, "%s, %s%s", is_virtual() ? "a virtual PMU" : "a PMU",
		       cores.count > 1 ? "on a hybrid CPU" : name,
		       access_has_watchdog() ? advice : "");
	return err;
}

static struct error *need_pmu(struct check_result *result)
{
	if (!error_discard(try_pmu(result)))
		return NULL;
	return error_hint(error_new("there is no PMU that may be used"), "See pmu, above.");
}

static struct error *try_live_counters(struct check_result *result)
{
	AUTO_EVENTS event_vec events = { 0 };
	struct error *err =
		need_pmu(result) ?: events_parse("cycles,instructions,branches", &events);
	if (err)
		return err;
	VEC_EACH(event, &events)
		if (event_is_dead(event))
			return error_hint(
				error_new("%s opens, and then counts nothing", event->name),
				ENABLE_VIRTUAL_PMU);
	check_describe(result, "no basic event is stuck at 0; 'perfguard audit' tries more");
	return NULL;
}

static struct error *try_precise_sampling(struct check_result *result)
{
	AUTO_EVENTS event_vec events = { 0 };
	struct sampling sampling = { .frequency_hz = 100, .wants_precision = true };
	struct sampling_plan plan = { 0 };
	struct error *err = need_pmu(result) ?: events_parse("cycles", &events);
	if (!err)
		err = plan_sampling(&events, &sampling, &plan);
	check_describe(result, "cycles can be sampled at precise_ip %u", plan.mode.precision);
	if (err || plan.mode.precision)
		return err;
	if (pmu_most_precision())
		return error_hint(error_new("the CPU has a precise mode, which does not open"),
				  "AMD's IBS needs root or CAP_PERFMON, and Linux 6.2.");
	return error_hint(
		error_new("the PMU offers neither PEBS nor IBS"),
		"That takes an Intel or AMD CPU and, in a virtual machine, a host that passes it on.");
}

static struct error *try_simulator(struct check_result *result)
{
	struct meter_request request = { .events = "instructions",
					 .command = (char *[]){ "true", NULL },
					 .simulation = &(struct simulation){ .is_enabled = true } };
	AUTO(meter_free) struct meter *meter = NULL;
	AUTO_BLOCK struct count_block block = count_block_new();
	int status;
	struct error *err = meter_start(&request, &meter, &status) ?: meter_finish(meter, &block);
	if (!err && !(block.counts.items->value > 0))
		err = error_hint(error_new("the simulated PMU counted nothing in 'true'"),
				 "'perfguard stat --simulate -- true' may say why.");
	check_describe(result, "the simulated PMU counted a small program");
	return err;
}

const struct facility event_facilities[] = {
	{ "perf-events", "stat, record and audit", try_software_events, "perf_event_open" },
	{ "kernel-events", "counts and samples inside the kernel", try_kernel_events,
	  "perf_event_open" },
	{ "cpu-events", "audit's comparison of ways to collect", try_cpu_events,
	  "perf_event_open" },
	{ "sampling", "record, and stacks that never stop a thread", try_sampling,
	  "perf_event_open" },
	{ "pmu", "cycles, IPC and cache misses", try_pmu, "perf_event_open" },
	{ "live-counters", "hardware counts that mean anything", try_live_counters,
	  "perf_event_open" },
	{ "precise-sampling", "samples without skid", try_precise_sampling, "perf_event_open" },
	{ "simulator", "--simulate", try_simulator, "those that Valgrind makes" },
	{ 0 },
};
