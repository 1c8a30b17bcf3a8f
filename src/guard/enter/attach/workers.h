// A process and its workers: the descendants that run the same executable.
#pragma once
#include "guard/enter/attach/ptracer.h"
#include "guard/enter/attach/selection.h"
#include "guard/learn/learner.h"

struct pending_job {
	pid_t pid;
	enum job_kind kind;
	int64_t first_try_ns, next_try_ns; // The first is 0 until then.
	bool is_announced;
};

struct workers {
	pid_t root;
	struct attach_config config;
	struct image *own_agent; // The config's, if it was not given.
	u32_vec found;		 // A set, of all that have been found.
	VEC(struct pending_job) pending;
	bool needs_search; // A process that has since been entered may have forked first.
	struct selection selection;
	int64_t next_selection_ns;
	uint32_t jump_requests; // As many as have been heard.
	int64_t entered_ns;	// When a process was last entered; 0 until the first is.
	int64_t longest_pause_ns;
};

MUST_CHECK struct error *workers_init(struct workers *workers, pid_t root,
				      const struct attach_config *config);
// For a program that was started with the agent. Only those that ask for jumps are entered.
void workers_init_for_members(struct workers *workers, struct shmem *shmem);
void workers_free(struct workers *workers);

// Does some of what is due, to bring the processes to the session's phase. It fails only if the
// first cannot be entered. While tracing, the learner is given the modules of those entered.
MUST_CHECK struct error *workers_step(struct workers *workers, enum phase phase,
				      struct learner *learner);
// When workers_step should next be called, at the latest.
int64_t workers_due_ns(const struct workers *workers);
bool workers_is_complete(const struct workers *workers);
// Once the session has stopped: restores the code of every process that shares our slots, whoever
// its parent now is.
MUST_CHECK struct error *workers_leave(struct workers *workers);
