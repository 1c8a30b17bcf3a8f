// The PMUs that the kernel describes in sysfs, which SYSFS_PATH moves, as it does for perf.
#pragma once
#include "base/error.h"
#include "pmu/spelling.h"

#include <sched.h>

enum { MAX_CORE_PMUS = 4 };

// The PMU of one kind of core. A hybrid CPU has several, and many virtual machines have none.
struct core_pmu {
	char name[64];
	char design[64]; // As Intel's driver calls it, or empty.
	uint32_t type;
	cpu_set_t cpus;
};

struct core_pmus {
	struct core_pmu items[MAX_CORE_PMUS];
	size_t count;
};

// What selects an event.
struct event_code {
	uint32_t type;
	uint64_t config[3];
	double scale; // What one count is worth.
};

struct cpu_model {
	bool is_amd;
	unsigned family, model; // 0 but on x86.
};

struct cpu_model pmu_cpu_model(void);
struct core_pmus pmu_cores(void); // In the order of their first CPUs.
string_vec pmu_names(void);
string_vec pmu_event_names(const char *pmu);
bool pmu_has_event(const char *pmu, const char *event);
// Whether the code has Intel's AnyThread bit, which takes the right to count a whole CPU.
bool pmu_counts_whole_core(uint32_t type, uint64_t config);
// The highest precise_ip that has hardware behind it.
unsigned pmu_most_precision(void);
// The terms are as between the slashes of cpu/event=0xc4,umask=8/, and may name an event.
MUST_CHECK struct error *pmu_encode(const char *pmu, const char *terms, struct event_code *out);
bool pmu_find_tracepoint(const char *name, uint64_t *id); // As in sched:sched_switch.
cpu_set_t pmu_online_cpus(void);
