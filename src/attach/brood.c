#include "attach/brood.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"

#include <errno.h>
#include <poll.h>

#define BURST_NS (50 * NS_PER_MS) // Of tries at one process, before the others get their turn.
#define IMPATIENT_NS NS_PER_S
#define ANNOUNCE_NS (3 * NS_PER_S)
#define LEAVE_NS (8 * NS_PER_S)

static enum kinship kinship_of(const struct brood *brood, pid_t pid)
{
	return target_kinship(pid, &brood->brief.executable);
}

static void mark_seen(struct brood *brood, pid_t pid)
{
	vec_push(&brood->seen, pid);
	u32_vec_make_set(&brood->seen);
}

static void add_newcomer(struct brood *brood, pid_t pid, enum errand_kind first)
{
	vec_push(&brood->waiting, { pid, first, clock_now_ns() });
	mark_seen(brood, pid);
	brood->is_complete = false;
}

struct error *brood_init(struct brood *brood, pid_t root, const struct errand_brief *brief)
{
	*brood = (struct brood){ root, .brief = *brief };
	add_newcomer(brood, root, ERRAND_LOAD);
	if (!target_stat_executable(root, &brood->brief.executable))
		return target_refusal(root, errno);
	return NULL;
}

void brood_free(struct brood *brood)
{
	vec_free(&brood->seen);
	vec_free(&brood->waiting);
}

// One whose executable we may not see is tried all the same, so that the user hears of it.
static void find_workers(struct brood *brood)
{
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(each, &processes) {
		pid_t pid = (pid_t)*each;
		if (u32_set_has(&brood->seen, pid) || !proc_descends_from(pid, brood->root) ||
		    proc_descends_from(pid, getpid()))
			continue;
		enum kinship kinship = kinship_of(brood, pid);
		if (kinship == RUNS_UNSEEN ||
		    (kinship == RUNS_PROGRAM && namespace_of(pid) == namespace_of(brood->root)))
			add_newcomer(brood, pid, ERRAND_LOAD);
	}
}

static void add_modules(struct learner *learner, pid_t pid)
{
	pid_t tid = target_live_thread(pid);
	AUTO_MAPPED mapped_vec ranges = mapped_read(tid);
	VEC_EACH(range, &ranges) {
		struct image *image =
			range->is_code && range->inode ? mapped_open(tid, range) : NULL;
		if (image)
			learner_add_module(learner, image);
	}
}

static struct error *persist(struct brood *brood, enum errand_kind errand, pid_t pid,
			     int64_t since_ns, bool *has_worked)
{
	for (int64_t end_ns = clock_now_ns() + BURST_NS;; poll(NULL, 0, 2)) {
		int64_t pause_ns;
		brood->brief.is_impatient = clock_now_ns() - since_ns > IMPATIENT_NS;
		struct error *err = errand_run(errand, pid, &brood->brief, &pause_ns);
		brood->longest_pause_ns = MAX(brood->longest_pause_ns, pause_ns);
		*has_worked |= pause_ns != 0;
		if (!err || err->code != EAGAIN || clock_now_ns() > end_ns)
			return err;
		error_free(err);
	}
}

static struct error *enter(struct brood *brood, struct newcomer *newcomer, struct learner *learner,
			   bool *has_worked)
{
	for (; newcomer->next <= ERRAND_PATCH; newcomer->next++) {
		struct error *err = persist(brood, newcomer->next, newcomer->pid,
					    newcomer->since_ns, has_worked);
		if (err)
			return err;
		if (newcomer->next == ERRAND_CLEAR && learner)
			add_modules(learner, newcomer->pid);
		newcomer->since_ns = clock_now_ns();
	}
	brood->entered_count++;
	return NULL;
}

static void note_delay(struct newcomer *newcomer, const struct error *reason)
{
	if (newcomer->is_announced || clock_now_ns() - newcomer->since_ns < ANNOUNCE_NS)
		return;
	notice("still waiting to enter process %d: %s", newcomer->pid, reason->message);
	newcomer->is_announced = true;
}

// A worker that is forked before its parent is patched shows up in the next search. So it is over
// once a search turns up none that needed anything.
struct error *brood_enter(struct brood *brood, struct learner *learner)
{
	bool has_worked = false;
	if (brood->entered_count)
		find_workers(brood);
	size_t kept = 0;
	VEC_EACH(newcomer, &brood->waiting) {
		struct error *err = enter(brood, newcomer, learner, &has_worked);
		if (err && err->code == EAGAIN) {
			note_delay(newcomer, err);
			brood->waiting.items[kept++] = *newcomer;
		} else if (err && !brood->entered_count) {
			return err;
		} else if (err && err->code != ESRCH &&
			   kinship_of(brood, newcomer->pid) != RUNS_OTHER) {
			error_print(error_wrap(take(&err), "a worker goes unguarded"));
		}
		has_worked |= newcomer->pid == brood->root;
		error_free(err);
	}
	brood->waiting.count = kept;
	brood->is_complete = !kept && !has_worked;
	return NULL;
}

static bool shares_slots(const struct brood *brood, pid_t pid)
{
	if (pid == getpid() || kinship_of(brood, pid) != RUNS_PROGRAM)
		return false;
	AUTO_MAPPED mapped_vec ranges = mapped_read(target_live_thread(pid));
	return target_slots(&ranges) == brood->brief.exchange->slots_inode;
}

static bool is_waiting(const struct brood *brood, pid_t pid)
{
	VEC_EACH(newcomer, &brood->waiting)
		if (newcomer->pid == pid)
			return true;
	return false;
}

void brood_hear_requests(struct brood *brood)
{
	uint32_t requests = brood->brief.exchange->slots.header->jump_requests;
	if (requests == brood->jump_requests)
		return;
	brood->jump_requests = requests;
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(pid, &processes)
		if (shares_slots(brood, (pid_t)*pid) && !is_waiting(brood, (pid_t)*pid))
			add_newcomer(brood, (pid_t)*pid, ERRAND_PATCH);
}

// Returns whether another round is needed: a process that was still patched may have forked.
static bool leave_once(struct brood *brood, int64_t since_ns, struct error **failure)
{
	bool goes_on = false;
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(pid, &processes) {
		if (u32_set_has(&brood->seen, *pid) || !shares_slots(brood, (pid_t)*pid))
			continue;
		struct error *err = persist(brood, ERRAND_LEAVE, (pid_t)*pid, since_ns, &goes_on);
		bool is_delayed =
			err && err->code == EAGAIN && clock_now_ns() - since_ns < LEAVE_NS;
		// Even one that has ended since may have forked first.
		goes_on |= err != NULL;
		if (!is_delayed)
			mark_seen(brood, (pid_t)*pid);
		if (err && !is_delayed && err->code != ESRCH && !*failure &&
		    shares_slots(brood, (pid_t)*pid))
			*failure = error_hint(
				error_wrap(take(&err), "process %u keeps its guards", *pid),
				"It runs on unharmed. Attach again and detach, to take them out.");
		error_free(err);
	}
	return goes_on;
}

struct error *brood_leave(struct brood *brood)
{
	brood->brief.exchange->board->phase = PHASE_OFF;
	brood->seen.count = 0;
	struct error *failure = NULL;
	for (int64_t since_ns = clock_now_ns();
	     leave_once(brood, since_ns, &failure) && clock_now_ns() - since_ns < 2 * LEAVE_NS;)
		continue;
	return failure;
}
