#include "guard/watch/session.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "guard/inspect/cause.h"
#include "guard/inspect/ptrace.h"
#include "guard/learn/cache.h"
#include "guard/learn/timing.h"
#include "guard/link/guards.h"
#include "guard/revise/finalize.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#define REPORT_NS (NS_PER_S / 2)
#define LATE_NS (2 * NS_PER_MS)

// Under this setting of Yama's, a process must name any tracer that is not its ancestor.
static bool needs_ptracer(void)
{
	char scope[8];
	return file_read_into(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope") &&
	       scope[0] == '1';
}

static void set_phase(struct session *session, enum phase phase)
{
	session->shmem->board->phase = session->phase = phase;
}

static bool is_learning(const struct session *session)
{
	return session->phase == PHASE_TRACE || session->phase == PHASE_TIME;
}

// A lock or a full disk may pass, and is no reason to keep the program from starting.
static struct error *unless_passing(struct error *err)
{
	if (err && err->code == EAGAIN)
		error_free(take(&err));
	return err;
}

static struct coverage_reading read_coverage(const struct shmem *shmem)
{
	return (struct coverage_reading){ clock_now_ns(), shmem->slots.header->unguarded_reads,
					  shmem_count_units(shmem) };
}

// The profile's rules must be on the board.
static struct error *start_guarding(struct session *session, const struct profile *profile)
{
	const struct supervisor_options *options = session->options;
	const struct profile_module *executable = &profile->modules.items[0];
	session->program_id = module_id_text(&executable->id);
	struct run_facts run = { clock_ns(CLOCK_REALTIME), executable->path,
				 session->program_id.text, profile };
	struct recorder_options recording = { session->store, run, options->names_peers,
					      options->sinks, &session->stats };
	struct error *err = unless_passing(store_begin_run(session->store, &run))
				    ?: recorder_start(&recording, &session->recorder);
	if (err)
		return err;
	if (!session->store->run) // Have the recorder try again, and say what is wrong.
		recorder_add_counts(session->recorder, NULL, 0, 0);
	session->profile = profile;
	session->coverage = read_coverage(session->shmem);
	session->watchdog = watchdog_new(session->shmem, profile, session->recorder, session->perf,
					 options->names_peers, session->sources);
	set_phase(session, PHASE_GUARD);
	return NULL;
}

static struct error *start_learning(struct session *session)
{
	// Better to hear of a wrong file now than once the learning is done.
	int64_t version;
	struct error *err = unless_passing(database_version(session->store, "write", &version));
	if (err)
		return err;
	struct learn_options options = { LOAD_LIVE, .floor_ns = DEFAULT_FLOOR_NS,
					 .is_quiet = session->options->is_quiet };
	session->learner = learner_new(session->shmem, session->listener, &options);
	set_phase(session, PHASE_TRACE);
	if (!options.is_quiet)
		notice("learning %s from its own traffic; waiting for load",
		       text_base_name(session->options->executable));
	return NULL;
}

static struct error *open_sources_and_sinks(struct session *session)
{
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGTERM);
	sigaddset(&wanted, SIGCONT);
	session->signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
	session->sources = epoll_create1(EPOLL_CLOEXEC);
	if (session->signals < 0 || session->sources < 0)
		return error_hint(error_os(errno, "cannot start the supervisor"),
				  "Raise the limit on open files (ulimit -n).");
	if (session->listener)
		session_listen_to(session, session->listener->requests);
	session_listen_to(session, session->signals);
	const struct sink_context context = { session->options->executable,
					      session->options->store_path, session->shmem,
					      &session->stats };
	VEC_EACH(sink, &session->options->sinks) {
		sink->fd = -1;
		struct error *err = sink->ops->open ? sink->ops->open(sink, &context) : NULL;
		if (err)
			return err;
		session_listen_to(session, sink->fd);
	}
	return NULL;
}

static struct error *post_guards(struct session *session, const struct profile *profile)
{
	struct error *err =
		guards_post(session->shmem, profile, session->options->executable, true);
	if (err && err->code != EMFILE && err->code != ENFILE)
		err->code = ENOTSUP;
	return err;
}

struct error *session_open(struct session *session, const struct supervisor_options *options,
			   pid_t root)
{
	*session = (struct session){ .options = options, .perf_hooks = -1 };
	const struct profile *profile = options->profile;
	file_allow_all_descriptors(); // We hold one for each of the program's modules.
	unsetenv("DEBUGINFOD_URLS"); // A download would hold up the notices; `report` asks instead.
	struct error *err = shmem_open(profile ? profile_class_count(profile) : MAX_CLASSES,
				       !profile, &session->shmem);
	if (err)
		return err;
	struct shmem *shmem = session->shmem;
	session->perf = perf_probe();
	shmem->is_injected = options->injected;
	shmem->attached = options->attached;
	if (options->attached && namespace_of(options->attached) != namespace_of(getpid()))
		shmem->namespace.inode = namespace_of(options->attached);
	shmem->board->stops_by_ptrace = session->perf == PERF_REFUSED && ptrace_probe();
	shmem->board->writes_jumps = true;
	shmem->board->request_level = options->request_level;
	shmem->board->ptracer = !options->attached && needs_ptracer() ? getpid() : 0;
	err = (profile ? post_guards(session, profile) : NULL)
 ?: (options->attached ? NULL : listener_open(shmem, root, &session->listener))
		?: store_open_to_write(options->store_path, options->store_cap, &session->store)
		?: open_sources_and_sinks(session);
	return err ?: (profile ? start_guarding(session, profile) : start_learning(session));
}

void session_listen_to(const struct session *session, int fd)
{
	if (fd >= 0)
		epoll_ctl(session->sources, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

static void stop_learning(struct session *session)
{
	if (session->listener)
		epoll_ctl(session->sources, EPOLL_CTL_DEL, session->listener->requests, NULL);
	learner_free(take(&session->learner));
	shmem_release_rings(session->shmem);
	malloc_trim(0);
}

// Returns whether it is saved.
static bool save_learned(struct session *session)
{
	const struct supervisor_options *options = session->options;
	error_print(learner_finish(session->learner, &session->learned)); // It has its profile.
	struct profile *profile = session->learned;
	profile->launcher = xstrdup(text_base_name(options->executable));
	AUTO_FREE char *root =
		options->attached ? xasprintf("/proc/%d/root", options->attached) : NULL;
	finalize_profile(profile, &(struct build_paths){ .root = root });
	struct error *err = options->cache_path ? cache_save(options->cache_path, profile) : NULL;
	bool is_saved = options->cache_path && !err;
	error_print(err ? error_wrap(err, "the profile is not saved") : NULL);
	return is_saved;
}

static void leave_stranded(struct session *session)
{
	set_phase(session, PHASE_OFF);
	notice_with_detail(
		"the program may not change its code while its threads run, so it goes unguarded this time",
		save_learned(session)
			? "The profile is saved, and the next run or attach will guard with it."
			: NULL);
}

static void guard_as_learned(struct session *session)
{
	const struct supervisor_options *options = session->options;
	bool is_saved = save_learned(session);
	struct profile *profile = session->learned;
	timing_apply_ceiling(profile, options->ceiling_ns);
	guards_start_judging(session->shmem, profile);
	struct error *err = start_guarding(session, profile);
	if (err)
		set_phase(session, PHASE_OFF);
	else if (!options->is_quiet)
		notice("guarding, with %s%s%s", profile_summary(profile).text,
		       is_saved ? "; the profile is saved as " : "",
		       is_saved ? options->cache_path : "");
	error_print(err);
}

static void learn(struct session *session, int64_t *wake_ns)
{
	enum learner_state state = learner_step(session->learner, wake_ns);
	session->awaits_load = state == LEARNER_WAITING;
	if (state == LEARNER_TIMING && session->phase == PHASE_TRACE)
		set_phase(session, PHASE_TIME);
	else if (state == LEARNER_DONE)
		guard_as_learned(session);
	else if (state == LEARNER_STRANDED)
		leave_stranded(session);
	else if (state == LEARNER_GAVE_UP)
		set_phase(session, PHASE_OFF);
	if (!is_learning(session))
		stop_learning(session);
}

// Returns whether we had been stopped.
static bool read_signals(struct session *session)
{
	bool was_stopped = false;
	for (struct signalfd_siginfo signal; read(session->signals, &signal, sizeof(signal)) > 0;) {
		was_stopped |= signal.ssi_signo == SIGCONT;
		if (signal.ssi_signo == SIGTERM) {
			session_note_end_request(session);
			session->terminated_ns = clock_now_ns();
		}
	}
	return was_stopped;
}

// A freeze may also find us awake, between two rounds. Within one, the program may be what holds us
// up.
static void note_if_frozen(struct session *session, int64_t now_ns)
{
	if (session->phase == PHASE_GUARD && session->has_perf_hooks &&
	    now_ns - session->awake_ns >= FROZEN_NS && !read_signals(session))
		watchdog_note_late_wake(session->watchdog, session->awake_ns, now_ns);
}

static struct wake guard(struct session *session)
{
	// This can take a while, so it is not done before the program has started.
	if (!session->has_perf_hooks) {
		session->awake_ns = clock_now_ns();
		session->perf_hooks = session->perf == PERF_REFUSED ? -1 : perf_keep_ready();
	}
	session->has_perf_hooks = true;
	note_if_frozen(session, clock_now_ns());
	struct wake wake = watchdog_run(session->watchdog);
	session->awake_ns = clock_now_ns();
	return wake;
}

// An agent that cannot map the slots has no way to say so, but the lock that it was sent lapses.
static void report_troubles(const struct session *session)
{
	const struct shmem *shmem = session->shmem;
	shmem_report_troubles(shmem);
	if (shmem->joined_count && !shmem->slots.header->has_agent && !shmem_has_members(shmem))
		NOTICE_ONCE(
			"the agent could not take the shared memory, so the program goes unguarded. Raise its limits on open files and address space (ulimit -n, -v), and allow it recvmsg.");
}

// Only a profile that an earlier run saved: what this one learned, it would learn again.
static bool set_profile_aside(const struct supervisor_options *options)
{
	if (!options->profile || !options->cache_path || options->is_following)
		return false;
	AUTO_FREE char *kept = cache_set_aside(options->cache_path);
	if (kept)
		notice("learning again, since the program serves its clients without passing the saved profile's markers; that profile is kept as %s",
		       kept);
	return kept;
}

static void check_coverage(struct session *session)
{
	struct coverage_reading now = read_coverage(session->shmem);
	enum coverage coverage = coverage_judge(&session->coverage, &now);
	if (coverage == COVERAGE_UNDECIDED)
		return;
	session->coverage = now;
	session->stats.has_unguarded_threads = coverage != COVERAGE_GOOD;
	if (coverage == COVERAGE_NONE && set_profile_aside(session->options))
		session->is_stale = true;
	else if (coverage != COVERAGE_GOOD)
		NOTICE_ONCE(
			"warning: clients are being served by threads that are not guarded, so their stalls will be missed. Learn again while these clients are busy; 'perfguard show --why PROFILE' says what was left out.");
}

void session_note_end_request(struct session *session)
{
	if (session->phase == PHASE_GUARD)
		watchdog_note_end_request(session->watchdog);
}

// Returns the descriptor that is ready, or -1.
static int wait_for_source(struct session *session, int64_t timeout_ns, int64_t slack_ns)
{
	if (slack_ns != session->slack_ns)
		prctl(PR_SET_TIMERSLACK, MAX(slack_ns, 1));
	session->slack_ns = slack_ns;
	// epoll_wait is the cheaper, but counts in milliseconds.
	struct timespec timeout = clock_timespec(timeout_ns);
	if (!slack_ns && ppoll(&(struct pollfd){ session->sources, POLLIN }, 1, &timeout, NULL) < 1)
		return -1;
	struct epoll_event event;
	int timeout_ms = slack_ns ? (int)((timeout_ns + NS_PER_MS / 2) / NS_PER_MS) : 0;
	return epoll_wait(session->sources, &event, 1, timeout_ms) == 1 ? event.data.fd : -1;
}

static int sleep_until(struct session *session, struct wake wake)
{
	int64_t asleep_ns = clock_now_ns();
	note_if_frozen(session, asleep_ns);
	int ready = wait_for_source(session, MAX(wake.at_ns - asleep_ns, 0), wake.slack_ns);
	int64_t due_ns = MAX(wake.at_ns, asleep_ns) + wake.slack_ns, now_ns = clock_now_ns();
	bool is_late = now_ns - due_ns > LATE_NS;
	session->awake_ns = now_ns;
	// Whoever stopped us alone did not hold up the program.
	bool was_stopped = (is_late || ready == session->signals) && read_signals(session);
	// A freeze may have begun at any time in our sleep, which can be longer than a threshold.
	if (is_late && !was_stopped && session->phase == PHASE_GUARD)
		watchdog_note_late_wake(session->watchdog,
					now_ns - due_ns >= FROZEN_NS ? asleep_ns : due_ns, now_ns);
	return ready;
}

int session_turn(struct session *session, int64_t latest_ns)
{
	struct wake wake = { .slack_ns = NS_PER_MS };
	if (is_learning(session))
		learn(session, &wake.at_ns);
	else if (session->phase == PHASE_GUARD)
		wake = guard(session);
	else
		wake.at_ns = clock_now_ns() + REPORT_NS;
	if (wake.at_ns >= session->next_report_ns) {
		report_troubles(session);
		if (session->phase == PHASE_GUARD)
			check_coverage(session);
		session->next_report_ns = wake.at_ns + REPORT_NS;
	}
	wake.at_ns = MIN(wake.at_ns, latest_ns);
	session->stats.due_ns = wake.at_ns + wake.slack_ns;
	int ready = sleep_until(session, wake);
	VEC_EACH(sink, &session->options->sinks) {
		if (ready >= 0 && ready == sink->fd) {
			epoll_ctl(session->sources, EPOLL_CTL_DEL, take_fd(&sink->fd), NULL);
			sink->ops->wake(sink->state);
			return -1;
		}
	}
	// The next step of learning answers the requests.
	bool is_request = session->listener && ready == session->listener->requests;
	return is_request || ready == session->signals ? -1 : ready;
}

void session_stop(struct session *session)
{
	report_troubles(session);
	if (session->phase == PHASE_GUARD)
		watchdog_finish(session->watchdog);
	// Nobody will read the traces now. Guards cost little, and only a detach takes them out.
	if (is_learning(session) || session->options->attached || session->is_stale)
		session->shmem->board->phase = PHASE_OFF;
}

void session_close(struct session *session)
{
	if (is_learning(session)) {
		if (!session->options->is_quiet && session->shmem->slots.header->has_agent)
			notice("learning was not finished, so nothing was guarded and no profile is saved");
		stop_learning(session);
	} else if (session->phase == PHASE_GUARD) {
		recorder_stop(session->recorder);
		watchdog_free(session->watchdog);
	}
	store_close(session->store);
	VEC_EACH(sink, &session->options->sinks)
		if (sink->ops->close)
			sink->ops->close(sink->state);
	vec_free(&session->stats.ongoing);
	if (session->options->attached)
		shmem_release_slots(session->shmem);
	listener_free(session->listener);
	shmem_free(session->shmem);
	profile_free(session->learned);
	close_fd(&session->perf_hooks);
	close_fd(&session->signals);
	close_fd(&session->sources);
}
