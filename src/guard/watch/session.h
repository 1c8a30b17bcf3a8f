// Watches one program, however the agent came into it: learns a profile if there is none, and then
// guards. Only the session changes the board's phase, which the agents follow.
#pragma once
#include "guard/learn/learner.h"
#include "guard/watch/coverage.h"
#include "guard/watch/watchdog.h"

struct supervisor_options {
	const char *executable;
	struct profile *profile; // NULL to learn one.
	const char *store_path;
	int64_t store_cap;
	bool names_peers, is_quiet;
	enum request_level request_level;
	sink_vec sinks; // The session opens and closes them.
	// For a profile that has yet to be learned.
	int64_t ceiling_ns;
	char *cache_path; // Where to save it, or NULL.

	bool starter_becomes_program;
	pid_t injected; // A process with its guards built in, which stands for the starter; or 0.
	pid_t attached; // A process that was running already, or 0.
	bool trusts_seccomp; // Enter that one even if we may not read its filters.
	// Turns these very options to the process in which the program goes on, as `attached`.
	struct error *(*follow)(pid_t pid);
	bool is_following;
};

struct session {
	// Its state, which only moves on: PHASE_TRACE, PHASE_TIME, PHASE_GUARD. With a profile it
	// starts at the last. PHASE_OFF, from either of the first two, means that it has given up
	// and said why.
	enum phase phase;
	const struct supervisor_options *options;
	struct shmem *shmem;
	struct listener *listener; // NULL after an attach.
	struct store *store;
	struct stats stats;
	enum perf_access perf;
	int signals;
	int sources; // An epoll set of the signals, the listener, the sinks and the caller's own.
	int64_t slack_ns, next_report_ns;
	int64_t terminated_ns; // When SIGTERM came, or 0.

	struct learner *learner; // While tracing and timing.
	bool awaits_load;
	struct profile *learned;

	// While guarding.
	const struct profile *profile;
	struct module_id_text program_id;
	struct recorder *recorder;
	struct watchdog *watchdog;
	struct coverage_reading coverage; // When it was last judged.
	bool is_stale; // The saved profile fits no more, and is set aside. The caller is to start
		       // afresh.
	bool has_perf_hooks;
	int64_t awake_ns; // When we last woke, or ended a round.
	int perf_hooks;
};

// Borrows the options. `root` is as in the listener. The caller must have blocked SIGTERM and
// SIGCONT, and should exit after an error, whose code is ENOTSUP if the profile does not fit.
MUST_CHECK struct error *session_open(struct session *session,
				      const struct supervisor_options *options, pid_t root);
void session_listen_to(const struct session *session, int fd);
// Does what is due, and sleeps for half a second at most, and not past `latest_ns`. Returns a
// descriptor of the caller's that is ready, or -1.
int session_turn(struct session *session, int64_t latest_ns);
void session_note_end_request(struct session *session);
// Reports what is still overrunning, and turns off the agents that must not run on without us.
// It is quick, so that a detach can come between it and session_close, which completes the store.
void session_stop(struct session *session);
void session_close(struct session *session);
