// Incidents grouped by cause and culprit, across stores and builds.
#pragma once
#include "report/format.h"
#include "report/input/culprits.h"

enum { GROUP_KEEPS = 5 };

struct grouped_incident {
	struct incident *incident;
	uint32_t host_number;
};

struct culprit_group {
	char *heading;
	bool is_excused; // The machine's doing, not the program's.
	uint64_t count;
	double total_ns;
	// The slowest first. Only that one has its stacks.
	struct grouped_incident worst[GROUP_KEEPS + 1];
	struct map hosts;  // From a host's number to its incidents.
	struct map builds; // A set of hashes of the culprit's build IDs.
	uint64_t kind;	   // A hash of the cause, and of the call that blocked.
	struct culprit_marks culprit;
	VEC(struct culprit_group) waiters; // Those that only waited for one of these.
};

// An incident that waited for another, which may come later.
struct waiter {
	uint64_t at_fault;
	struct grouped_incident member;
};

// A zeroed one is empty.
struct grouping {
	VEC(struct culprit_group) all;
	uint64_t count; // Of incidents.
	struct map group_of_code, group_of_incident;
	VEC(struct waiter) waiters;
};

// Takes the report's current incident.
void grouping_add(struct grouping *grouping, const struct report *report,
		  struct incident *incident);
// After the last: joins the groups of one function in several builds, and puts the costliest first.
void grouping_settle(struct grouping *grouping);
void grouping_free(struct grouping *grouping); // Once settled.
