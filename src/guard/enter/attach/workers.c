#include "guard/enter/attach/workers.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "guard/enter/program.h"

#include <errno.h>

#define OVERDUE_NS NS_PER_S // A job that has failed for this long may disturb the process more.
#define ANNOUNCE_NS (3 * NS_PER_S)
#define ROUND_NS (NS_PER_S / 4) // Of the selection, and at most between two tries at a process.
#define LEAVE_NS (8 * NS_PER_S)

static enum program_match match_program(const struct workers *workers, pid_t pid)
{
	return target_match_program(pid, &workers->config.executable);
}

// It takes the place of any other for that process.
static void add_job(struct workers *workers, pid_t pid, enum job_kind kind)
{
	VEC_EACH(pending, &workers->pending) {
		if (pending->pid == pid) {
			pending->kind = kind;
			return;
		}
	}
	vec_push(&workers->pending, { pid, kind });
}

// While tracing, only the selected workers are entered.
static bool is_tracing(const struct workers *workers)
{
	return workers->config.phase == PHASE_TRACE && !workers->config.only_members;
}

static void start_entering(struct workers *workers, pid_t pid)
{
	add_job(workers, pid, is_tracing(workers) ? JOB_LOAD : JOB_ENTER);
}

static struct error *open_agent(struct attach_config *config)
{
	AUTO_FREE char *path = NULL;
	return config->agent ? NULL : program_find_agent(&path) ?: image_open(path, &config->agent);
}

struct error *workers_set_root(struct workers *workers, pid_t root)
{
	workers->root = root;
	workers->namespace = namespace_of(root);
	if (!target_stat_executable(root, &workers->config.executable))
		return target_refusal(root, errno);
	return open_agent(&workers->config);
}

void workers_start(struct workers *workers, struct session *session)
{
	struct attach_config *config = &workers->config;
	workers->session = session;
	config->shmem = session->shmem;
	config->phase = session->phase;
	config->only_members = !workers->root;
	config->needs =
		(struct filter_needs){ is_tracing(workers),
				       workers->root && session->shmem->board->stops_by_ptrace,
				       session->options->trusts_seccomp };
	workers->unguarded =
		(struct unguarded_search){ session->shmem, workers->root ?: session->listener->root,
					   .follows = true };
	if (workers->root)
		start_entering(workers, workers->root);
}

void workers_free(struct workers *workers)
{
	image_free(workers->config.agent);
	vec_free(&workers->found);
	vec_free(&workers->pending);
	vec_free(&workers->selection.candidates);
	unguarded_search_free(&workers->unguarded);
}

static bool shares_slots(const struct workers *workers, pid_t pid)
{
	if (pid == getpid() || match_program(workers, pid) != RUNS_PROGRAM)
		return false;
	AUTO_MAPS maps_vec ranges = mapped_read(target_live_thread(pid));
	return target_slots(&ranges) == workers->config.shmem->slots_inode;
}

// One whose executable we may not see is tried all the same, so that the user hears of it.
static bool can_be_worker(const struct workers *workers, pid_t pid)
{
	enum program_match match = match_program(workers, pid);
	return match == RUNS_UNSEEN ||
	       (match == RUNS_PROGRAM && namespace_of(pid) == workers->namespace);
}

static bool is_worker(const struct workers *workers, pid_t pid)
{
	return pid != workers->root && proc_descends_from(pid, workers->root) &&
	       !proc_descends_from(pid, getpid()) && can_be_worker(workers, pid);
}

// The caller makes a set of `found` again.
static void add_worker(struct workers *workers, pid_t pid)
{
	vec_push(&workers->found, pid);
	// One that a traced process forked shares its copy of the code, and needs no place.
	if (is_tracing(workers) && !shares_slots(workers, pid))
		selection_add(&workers->selection, pid);
	else
		start_entering(workers, pid);
}

static void find_workers(struct workers *workers)
{
	workers->needs_search = false;
	AUTO_VEC u32_vec processes = proc_list("/proc"), found = { 0 };
	VEC_EACH(pid, &processes)
		if (!u32_set_has(&workers->found, *pid) && is_worker(workers, (pid_t)*pid))
			vec_push(&found, *pid);
	VEC_EACH(pid, &found)
		add_worker(workers, (pid_t)*pid);
	u32_vec_make_set(&workers->found);
}

// After an attach, one of the same build is entered. Of any other we can only tell.
static void look_for_unguarded(struct workers *workers)
{
	struct session *session = workers->session;
	struct unguarded_search *search = &workers->unguarded;
	search->awaits_load = session->awaits_load;
	if (workers->root || session->profile)
		search->program = workers->root ? session->options->executable
						: session->profile->modules.items[0].path;
	if (session->options->injected || !unguarded_search_step(search))
		return;
	VEC_EACH(outsider, &search->outsiders) {
		if (!outsider->is_unguarded || u32_set_has(&workers->found, outsider->pid))
			continue;
		if (workers->root && can_be_worker(workers, outsider->pid))
			add_worker(workers, outsider->pid);
		else
			unguarded_warn(search, outsider);
		u32_vec_make_set(&workers->found);
	}
	session->stats.unguarded_processes = unguarded_count(search);
}

pid_t workers_find_next_root(struct workers *workers)
{
	return workers->session->is_stale ? workers->unguarded.leader.pid
					  : unguarded_find_successor(&workers->unguarded);
}

static void select_workers(struct workers *workers)
{
	const struct shmem *shmem = workers->config.shmem;
	if (clock_now_ns() >= workers->next_selection_ns) {
		if (workers->next_selection_ns)
			selection_measure(&workers->selection, shmem);
		workers->next_selection_ns = clock_now_ns() + ROUND_NS;
	}
	size_t places = selection_places(shmem);
	learner_note_workers(workers->session->learner,
			     workers->selection.candidates.count <= places);
	struct selection_changes changes = selection_choose(&workers->selection, places);
	VEC_EACH(pid, &changes.to_leave)
		add_job(workers, (pid_t)*pid, JOB_LEAVE);
	VEC_EACH(pid, &changes.to_trace)
		start_entering(workers, (pid_t)*pid);
	vec_free(&changes.to_leave);
	vec_free(&changes.to_trace);
}

// Load may have been long in coming, and the ID of a worker that has gone may now be another's.
static void end_tracing(struct workers *workers)
{
	// The root comes first, so that the workers that it forks from now on inherit its guards.
	if (!workers->entered_ns || shares_slots(workers, workers->root))
		start_entering(workers, workers->root);
	workers->found.count = 0;
	VEC_EACH(candidate, &workers->selection.candidates) {
		vec_push(&workers->found, candidate->pid);
		start_entering(workers, candidate->pid);
	}
	u32_vec_make_set(&workers->found);
	workers->needs_search = true;
}

// An agent that cannot write its own jumps says so in its slot, and raises the count.
static struct error *read_requests(struct workers *workers)
{
	struct shmem *shmem = workers->config.shmem;
	uint32_t requests = shmem->slots.header->jump_requests;
	if (requests == workers->jump_requests)
		return NULL;
	workers->jump_requests = requests;
	struct error *err = open_agent(&workers->config);
	for (uint32_t i = 0, used = err ? 0 : shmem_slots_used(shmem); i < used; i++) {
		struct slot *slot = &shmem->slots.slots[i];
		shmem_name_thread(shmem, i);
		pid_t pid = slot->pid;
		// The slot could name any process. With only_members, the ptracer checks that.
		if (slot->state == SLOT_LIVE && atomic_exchange(&slot->wants_jumps, false) &&
		    pid > 0 && (workers->config.only_members || shares_slots(workers, pid)))
			add_job(workers, pid, JOB_ENTER);
	}
	return err;
}

static void add_modules(struct learner *learner, pid_t pid)
{
	pid_t tid = target_live_thread(pid);
	AUTO_MAPS maps_vec ranges = mapped_read(tid);
	VEC_EACH(range, &ranges) {
		struct image *image =
			range->is_code && range->inode ? mapped_open(tid, range) : NULL;
		if (image)
			learner_add_module(learner, image);
	}
}

static void remove_job(job_vec *jobs, pid_t pid)
{
	struct ptracer_job *at = jobs->items;
	while (at->pid != pid)
		at++;
	memmove(at, at + 1, (vec_last(jobs) - at) * sizeof(*at));
	jobs->count--;
}

static int64_t retry_limit_ns(const struct workers *workers)
{
	if (workers->config.phase == PHASE_OFF)
		return LEAVE_NS;
	// A preloaded agent waits in vain while we fail, so that has to come to light.
	return workers->config.only_members ? ANNOUNCE_NS : INT64_MAX;
}

// At the end of the list, so that the others get their turn first.
static void retry_later(struct workers *workers, struct ptracer_job *job, int64_t waited_ns)
{
	if (!job->is_announced && waited_ns > ANNOUNCE_NS && job->kind != JOB_LEAVE) {
		notice("still waiting to enter process %d: %s", job->pid, job->err->message);
		job->is_announced = true;
	}
	error_free(take(&job->err));
	job->next_try_ns = clock_now_ns() + MIN(waited_ns / 8, ROUND_NS);
	vec_push(&workers->pending, *job);
}

// Runs some of those that are due, and returns the ones that are over.
static job_vec run_due(struct workers *workers)
{
	int64_t now_ns = clock_now_ns();
	job_vec jobs = { 0 };
	VEC_EACH(job, &workers->pending) {
		job->is_overdue = job->first_try_ns && now_ns > job->first_try_ns + OVERDUE_NS;
		if (job->next_try_ns <= now_ns)
			vec_push(&jobs, *job);
	}
	if (jobs.count)
		jobs.count = ptracer_run(jobs.items, jobs.count, &workers->config);
	size_t over = 0;
	VEC_EACH(job, &jobs) {
		workers->longest_pause_ns = MAX(workers->longest_pause_ns, job->pause_ns);
		remove_job(&workers->pending, job->pid);
		job->first_try_ns = job->first_try_ns ?: now_ns;
		int64_t waited_ns = clock_now_ns() - job->first_try_ns;
		if (job->err && job->err->code == EAGAIN && waited_ns <= retry_limit_ns(workers))
			retry_later(workers, job, waited_ns);
		else
			jobs.items[over++] = *job;
	}
	jobs.count = over;
	return jobs;
}

static struct error *handle_outcome(struct workers *workers, struct ptracer_job *job)
{
	struct error *err = take(&job->err);
	bool is_root = job->pid == workers->root;
	if (err && !workers->entered_ns && is_root)
		return err;
	if (!err && job->kind == JOB_LOAD) {
		add_modules(workers->session->learner, job->pid);
		add_job(workers, job->pid, JOB_ENTER);
	} else if (!err && job->kind == JOB_ENTER) {
		workers->entered_ns = clock_now_ns();
		// A worker that is forked before its parent is patched shows up in the next search.
		// So it is over once a search turns up none that needed anything.
		workers->needs_search |=
			!workers->config.only_members && (job->pause_ns || is_root);
	} else if (err && err->code != ESRCH && workers->config.only_members) {
		workers->config.shmem->slots.header->troubles[TROUBLE_READ_ONLY]++;
	} else if (err && err->code != ESRCH && match_program(workers, job->pid) != RUNS_OTHER) {
		if (is_root && !workers->found.count)
			return err;
		error_print(error_wrap(take(&err), "a worker goes unguarded"));
	}
	error_free(err);
	return NULL;
}

static int64_t next_try_ns(const struct workers *workers)
{
	int64_t soonest_ns = INT64_MAX;
	VEC_EACH(pending, &workers->pending)
		soonest_ns = MIN(soonest_ns, pending->next_try_ns);
	return soonest_ns;
}

static bool has_untried(const struct workers *workers)
{
	return next_try_ns(workers) == 0;
}

struct error *workers_step(struct workers *workers)
{
	bool was_tracing = is_tracing(workers);
	workers->config.phase = workers->session->phase;
	if (workers->config.phase == PHASE_OFF)
		return NULL;
	if (was_tracing && !is_tracing(workers))
		end_tracing(workers);
	struct error *failure = read_requests(workers);
	if (workers->needs_search && !has_untried(workers))
		find_workers(workers);
	if (!workers->root || (workers->entered_ns && !workers->needs_search))
		look_for_unguarded(workers);
	if (is_tracing(workers) && workers->entered_ns && !has_untried(workers))
		select_workers(workers);
	AUTO_VEC job_vec jobs = run_due(workers);
	VEC_EACH(job, &jobs) {
		struct error *err = handle_outcome(workers, job);
		error_free(failure ? err : NULL);
		failure = failure ?: err;
	}
	return failure;
}

int64_t workers_due_ns(const struct workers *workers)
{
	if (workers->config.phase == PHASE_OFF)
		return INT64_MAX;
	return workers->needs_search ? 0 : next_try_ns(workers);
}

bool workers_is_complete(const struct workers *workers)
{
	return !workers->needs_search && !workers->pending.count;
}

static void find_members(struct workers *workers)
{
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(pid, &processes)
		if (!u32_set_has(&workers->found, *pid) && shares_slots(workers, (pid_t)*pid))
			add_job(workers, (pid_t)*pid, JOB_LEAVE);
	VEC_EACH(pending, &workers->pending)
		vec_push(&workers->found, pending->pid);
	u32_vec_make_set(&workers->found);
}

static struct error *explain_kept_guards(struct error *cause, pid_t pid)
{
	return error_hint(error_wrap(cause, "process %d keeps its guards", pid),
			  "It runs on unharmed. Attach again and detach, to take them out.");
}

// Returns whether another round is needed: a process that was still patched may have forked.
static bool leave_once(struct workers *workers, struct error **failure)
{
	find_members(workers);
	bool goes_on = false;
	while (workers->pending.count) {
		clock_sleep_until(next_try_ns(workers));
		AUTO_VEC job_vec jobs = run_due(workers);
		VEC_EACH(job, &jobs) {
			struct error *err = job->err;
			goes_on |= err || job->pause_ns || job->is_overdue;
			if (err && err->code != ESRCH && !*failure &&
			    shares_slots(workers, job->pid))
				*failure = explain_kept_guards(take(&err), job->pid);
			error_free(err);
		}
	}
	return goes_on;
}

// A member that has since dropped privileges is known only by its slots.
static struct error *check_none_is_hidden(const struct workers *workers)
{
	const struct shmem *shmem = workers->config.shmem;
	for (uint32_t i = 0, used = shmem_slots_used(shmem); i < used; i++) {
		pid_t pid = shmem->slots.slots[i].pid;
		if (shmem->slots.slots[i].state == SLOT_LIVE &&
		    match_program(workers, pid) == RUNS_UNSEEN)
			return explain_kept_guards(target_refusal(pid, EACCES), pid);
	}
	return NULL;
}

struct error *workers_leave(struct workers *workers)
{
	workers->config.phase = PHASE_OFF;
	workers->found.count = workers->pending.count = 0;
	struct error *failure = NULL;
	for (int64_t since_ns = clock_now_ns();
	     leave_once(workers, &failure) && clock_now_ns() - since_ns < 2 * LEAVE_NS;)
		continue;
	return failure ?: check_none_is_hidden(workers);
}
