// Watches one unit that is overrunning: what state its thread is in, and its stacks.
#pragma once
#include "guard/inspect/cause.h"
#include "guard/inspect/children.h"
#include "guard/inspect/files.h"
#include "guard/inspect/holder.h"
#include "guard/inspect/raw_incident.h"

// One stack of another thread, while it is awaited.
struct other_sample {
	pid_t tid;
	char name[16];
	struct perf_sampler *sampler;
	int32_t leaf;
};

// Where a blocked unit spent longest, so far as we saw.
struct wait_site {
	long call;
	uint64_t object; // That it waits on: as a rule, the call's first argument.
	int64_t lead_ns; // Its time less that of all others since it took the lead.
	char *call_name;
	struct waited_file file;
	char *channel, *kernel_stack;
	struct runtime_wait runtime; // Zeroed, unless it is such a wait.
};

struct inspection {
	struct inspector *inspector;
	struct unit unit;
	int64_t began_ns, last_look_ns, next_look_ns; // The first is 0 until the first look.
	bool was_put_off;			      // A look was due, but the budget had run out.
	int64_t first_stack_ns;
	int64_t unwind_ns; // The least that unwinding a stack has lately taken.
	int64_t seen_ns[CAUSE_COUNT];
	enum cause state; // Unknown until a look has found the unit running.
	bool has_schedule;
	struct proc_stat first_stat, last_stat;
	struct proc_schedule first_schedule, last_schedule;
	struct group *hardware;
	struct count_block counters; // From the first look to the last that found the unit running.

	struct space *space;
	int64_t space_age_ns; // How long after the first look it was last read.
	int refusal;	      // Why there are no stacks, as an errno.
	struct perf_sampler *sampler;
	struct samples samples;
	bool has_script;	   // Some stack has had a script's frames.
	unsigned incomplete_count; // Of those that lacked them, until then.
	struct request request;
	int request_fd; // Once there is a request.
	unsigned request_tries;
	struct wait_site wait;
	struct holder_search holder;
	struct children_seen children;
	file_counts files;
	bool has_left; // Its loop, to wait for other work. So the unit ended after the last look.
	bool has_sampled_others;
	VEC(struct other_sample) others;
};

// False if the thread has gone, or is no longer ours.
bool inspection_look(struct inspection *inspection, int64_t now_ns);
// Once the unit has ended: takes the last samples from before then.
void inspection_close(struct inspection *inspection, int64_t end_ns);
void inspection_free(struct inspection *inspection);

// Whether the slot names a thread that is not ours, of which nothing may be read.
bool inspection_is_foreign(const struct inspection *inspection);
// Adds what was seen to the observations, finds the cause, and fills in the incident's evidence.
void inspection_report(const struct inspection *inspection, struct observations *seen,
		       struct raw_incident *raw);
