// One spell of watching a program, however the agent came into it: learning, if there is no
// profile, and then guarding.
#pragma once
#include "guard/learn/live.h"
#include "guard/watch/watchdog.h"
#include "report/live/monitor.h"

struct supervisor_options {
	const char *store_path;
	int64_t store_cap;
	bool names_peers, is_quiet;
	struct outlets outlets;
	// For a profile that has yet to be learned.
	int64_t ceiling_ns;
	const char *cache_path; // Where to save it, or NULL.

	bool starter_becomes_program;
	pid_t injected; // A process with its guards built in, which stands for the starter; or 0.
	pid_t attached; // A process that was running already, or 0.
};

struct session {
	const struct supervisor_options *options;
	const char *executable;
	const struct profile *profile; // NULL while learning, and after giving that up.
	struct profile *learned;
	struct module_id_text program_id;
	struct shmem *shmem;
	struct listener *listener; // NULL after an attach.
	struct learner *learner;   // These two are NULL unless it is learning.
	struct live *live;
	struct store *store;
	struct monitor *monitor;
	struct recorder *recorder; // These two are NULL unless it is guarding.
	struct watchdog *watchdog;
	enum perf_access perf;
	bool has_perf_hooks, is_stopped;
	int signals, perf_hooks;
	int sources; // An epoll set of the signals, the listener's requests and the caller's own.
	int64_t slack_ns, next_flush_ns, next_report_ns;
	int64_t terminated_ns; // When SIGTERM came, or 0.
};

// Borrows its arguments. With no profile, it learns one. `root` is as in the listener. The caller
// must have blocked SIGTERM and SIGCONT, and should exit after an error. Its code is ENOTSUP if the
// profile does not fit the program.
MUST_CHECK struct error *session_open(struct session *session, const struct profile *profile,
				      const char *executable, pid_t root,
				      const struct supervisor_options *options);
void session_listen_to(const struct session *session, int fd);
// Does what is due, and sleeps for half a second at most, and not past `latest_ns`. Returns a
// descriptor of the caller's that is ready, or -1.
int session_turn(struct session *session, int64_t latest_ns);
void session_note_end_request(struct session *session);
bool session_has_given_up(const struct session *session);
void session_stop_watching(struct session *session);
// Stops watching too, and completes the store. The shmem stays until session_free.
void session_finish(struct session *session);
void session_free(struct session *session);
