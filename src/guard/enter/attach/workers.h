// Keeps a process and its workers, the descendants that run the same executable, patched as the
// session's phase calls for.
#pragma once
#include "guard/enter/attach/ptracer.h"
#include "guard/enter/attach/selection.h"
#include "guard/enter/unguarded.h"
#include "guard/watch/session.h"

typedef VEC(struct ptracer_job) job_vec;

// Starts zeroed.
struct workers {
	pid_t root;
	ino_t namespace; // Its PID namespace.
	struct session *session;
	struct attach_config config;
	u32_vec found; // A set, of all but the root.
	job_vec pending;
	bool needs_search; // A process that has since been entered may have forked first.
	struct unguarded_search unguarded;
	struct selection selection;
	int64_t next_selection_ns;
	uint32_t jump_requests; // The agents' count of them, as last read.
	int64_t entered_ns;	// When a process was last entered; 0 until the first is.
	int64_t longest_pause_ns;
};

// For an attach. Without a root, the agents are preloaded, and only those that ask for their jumps
// to be written are entered.
MUST_CHECK struct error *workers_set_root(struct workers *workers, pid_t root);
void workers_start(struct workers *workers, struct session *session);
void workers_free(struct workers *workers);

// Does some of what is due. It fails only if the root cannot be entered.
MUST_CHECK struct error *workers_step(struct workers *workers);
int64_t workers_due_ns(const struct workers *workers); // When to step next, at the latest.
bool workers_is_complete(const struct workers *workers);
// Where the program goes on, if the session is stale or has no member left; or 0.
pid_t workers_find_next_root(struct workers *workers);
// Once the session has stopped: restores the code of every process that shares our slots, whoever
// its parent now is.
MUST_CHECK struct error *workers_leave(struct workers *workers);
