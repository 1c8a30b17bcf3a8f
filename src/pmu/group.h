// Events that count together, in one thread or on one CPU. On a hybrid CPU the kernel needs a group
// for each kind of core, and this stands for them all.
#pragma once
#include "pmu/event.h"
#include "pmu/reading.h"

struct group_place {
	pid_t tid;	     // 0 for the caller, or -1 for whatever runs on `cpu`.
	int cpu;	     // -1 for wherever the thread runs.
	bool is_inherited;   // By the threads and children that it starts from now on.
	bool starts_on_exec; // Otherwise it waits for group_enable.
};

#define THIS_THREAD ((struct group_place){ .cpu = -1 })

struct group;
// The events are borrowed for as long as the group lives. One that this machine cannot count is
// left out, and so is the kernel's part in one, if that is refused. The error's code is E2BIG if
// they do not fit together, and ESRCH if the thread has gone.
MUST_CHECK struct error *group_open(const struct event *events, size_t count,
				    struct group_place place, struct group **out);
void group_free(struct group *group); // Accepts NULL.
DEFINE_AUTO(struct group *, group_free)

// Each is one system call for each kind of core.
void group_enable(const struct group *group);
void group_disable(const struct group *group);

bool group_has(const struct group *group, size_t member);	   // False if it was left out.
size_t group_kinds_with(const struct group *group, size_t member); // On how many it opened.
bool group_lacks_kernel(const struct group *group, size_t member);
// The first member's descriptor, to map or to poll, or -1. Of a hybrid CPU's, the first kind's that
// has it, so a group that samples should be tied to a CPU.
int group_descriptor(const struct group *group);

// One for each member, since it was opened.
MUST_CHECK struct error *group_read(const struct group *group, struct reading *readings);
// The same, scaled, and appended to a block.
MUST_CHECK struct error *group_count(const struct group *group, struct count_block *block);

// What one member read on each kind of core. An event with no variants has only the first.
struct kind_readings {
	struct reading on[MAX_CORE_PMUS];
	uint64_t lost_samples; // Given PERF_FORMAT_LOST.
};

// Adds to one for each member. A variant's enabled_ns includes the time on other kinds of core.
MUST_CHECK struct error *group_add_readings(const struct group *group, struct kind_readings *sums);
// Appends the count of a member, which is unsupported if it was left out.
struct count *group_add_count(const struct group *group, size_t member, const struct reading *parts,
			      size_t part_count, struct count_block *block);
