// Groups incidents into problems, by cause and culprit, across stores and builds. docs/report.md
// has the rules. Only a row is kept of each incident; a format loads the few that it shows in full.
#pragma once
#include "report/format.h"
#include "report/input/culprits.h"

enum { SLOWEST_KEPT = 5 };

struct incident_row {
	int64_t id, time_ns, elapsed_ns, threshold_ns;
	int64_t waits_for; // The id of the holder's incident, or 0 unless that has a row too.
	uint32_t run_number, type, group;
	bool finished;
	bool is_wanted; // Set it to have problems_load read the incident.
};

struct row_type {
	char *name; // NULL for units that fit none, and for backlogs.
	bool is_backlog;
};

// The incidents with one cause in one function of one build. A problem joins one or more.
struct culprit_group {
	char *heading;
	enum cause cause;
	uint64_t cause_hash; // Also of the call that blocked.
	struct culprit_hashes culprit;
	bool is_at_fault; // Some incident here did more than wait for another.
	uint32_t leader;  // The group that stands for its problem, which may be itself.
	uint32_t rank;	  // Of that problem, if this is the leader.
};

struct problem {
	const struct culprit_group *leader;
	uint64_t count;
	double total_ns;
	struct incident_row *slowest[SLOWEST_KEPT + 1]; // The slowest first, and then NULL.
	struct map hosts;				// From a host's number to its incidents.
	struct map builds;	     // A set of hashes of the culprit's build IDs.
	VEC(struct problem) waiters; // The incidents that only waited for one of these, by heading.
};

// A zeroed one is empty.
struct problems {
	VEC(struct problem) all;       // The costliest first, but those that are excused last.
	VEC(struct incident_row) rows; // Store by store, in the order of their ids.
	VEC(struct row_type) types;
	VEC(struct culprit_group) groups;
	struct map type_of_name, group_of_hash; // To an index, plus 1.
};

// Its index in `types`, to which it is added if it is new.
uint32_t problems_type_number(struct problems *problems, const char *name, bool is_backlog);
// Adds the report's current incident. Of its evidence, EVIDENCE_CULPRIT is enough.
void problems_add(struct problems *problems, const struct report *report,
		  const struct incident *incident);
void problems_group(struct problems *problems, const struct hosts *hosts); // After the last.
void problems_free(struct problems *problems);

// The index in `all` of the row's problem. That of a waiter is its holder's.
uint32_t problems_rank_of(const struct problems *problems, const struct hosts *hosts,
			  const struct incident_row *row);

// The visitor may keep the incident, by taking the pointer.
typedef void row_visitor(struct report *report, const struct incident_row *row,
			 struct incident **incident);
// Visits the wanted rows in order, each with its whole incident, named. One that its store no
// longer gives has what the row says, and no stack.
void problems_load(const struct problems *problems, struct report *report, row_visitor *visit);
