#include "guard/enter/attach/brood.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "guard/enter/program.h"

#include <errno.h>

#define IMPATIENT_NS NS_PER_S
#define ANNOUNCE_NS (3 * NS_PER_S)
#define ROUND_NS (NS_PER_S / 4) // Of the selection, and of tries at a process that holds out.
#define LEAVE_NS (8 * NS_PER_S)

typedef VEC(struct errand) errand_vec;

static enum program_match kinship_of(const struct brood *brood, pid_t pid)
{
	return target_match_program(pid, &brood->brief.executable);
}

// It takes the place of any other for that process.
static void add_errand(struct brood *brood, pid_t pid, enum errand_kind kind)
{
	VEC_EACH(pending, &brood->pending) {
		if (pending->pid == pid) {
			pending->kind = kind;
			return;
		}
	}
	vec_push(&brood->pending, { pid, kind });
}

static void start_entering(struct brood *brood, pid_t pid)
{
	add_errand(brood, pid, brood->is_tracing ? ERRAND_LOAD : ERRAND_ENTER);
}

struct error *brood_init(struct brood *brood, pid_t root, const struct brief *brief)
{
	*brood = (struct brood){ root, *brief,
				 .is_tracing = brief->exchange->board->phase == PHASE_TRACE };
	start_entering(brood, root);
	if (!target_stat_executable(root, &brood->brief.executable))
		return target_refusal(root, errno);
	return NULL;
}

void brood_init_for_members(struct brood *brood, struct exchange *exchange)
{
	*brood = (struct brood){ .brief = { exchange, .only_members = true } };
}

void brood_free(struct brood *brood)
{
	image_free(brood->own_agent);
	vec_free(&brood->workers);
	vec_free(&brood->pending);
	vec_free(&brood->selection.candidates);
}

static bool shares_slots(const struct brood *brood, pid_t pid)
{
	if (pid == getpid() || kinship_of(brood, pid) != RUNS_PROGRAM)
		return false;
	AUTO_MAPS maps_vec ranges = mapped_read(target_live_thread(pid));
	return target_slots(&ranges) == brood->brief.exchange->slots_inode;
}

// One whose executable we may not see is tried all the same, so that the user hears of it.
static bool is_worker(const struct brood *brood, pid_t pid)
{
	if (pid == brood->root || !proc_descends_from(pid, brood->root) ||
	    proc_descends_from(pid, getpid()))
		return false;
	enum program_match kinship = kinship_of(brood, pid);
	return kinship == RUNS_UNSEEN ||
	       (kinship == RUNS_PROGRAM && namespace_of(pid) == namespace_of(brood->root));
}

static void find_workers(struct brood *brood)
{
	brood->needs_search = false;
	AUTO_VEC u32_vec processes = proc_list("/proc"), found = { 0 };
	VEC_EACH(pid, &processes)
		if (!u32_set_has(&brood->workers, *pid) && is_worker(brood, (pid_t)*pid))
			vec_push(&found, *pid);
	VEC_EACH(pid, &found) {
		vec_push(&brood->workers, *pid);
		// One that a traced process forked shares its copy of the code, and needs no place.
		if (brood->is_tracing && !shares_slots(brood, (pid_t)*pid))
			selection_add(&brood->selection, (pid_t)*pid);
		else
			start_entering(brood, (pid_t)*pid);
	}
	u32_vec_make_set(&brood->workers);
}

static void select_workers(struct brood *brood, struct learner *learner)
{
	const struct exchange *exchange = brood->brief.exchange;
	if (clock_now_ns() >= brood->next_selection_ns) {
		if (brood->next_selection_ns)
			selection_measure(&brood->selection, exchange);
		brood->next_selection_ns = clock_now_ns() + ROUND_NS;
	}
	size_t places = selection_places(exchange);
	learner->sees_sample = brood->selection.candidates.count > places;
	struct selection_changes changes = selection_choose(&brood->selection, places);
	VEC_EACH(pid, &changes.to_leave)
		add_errand(brood, (pid_t)*pid, ERRAND_LEAVE);
	VEC_EACH(pid, &changes.to_trace)
		start_entering(brood, (pid_t)*pid);
	vec_free(&changes.to_leave);
	vec_free(&changes.to_trace);
}

// Load may have been long in coming, and the ID of a worker that has gone may now be another's.
static void end_tracing(struct brood *brood)
{
	brood->is_tracing = false;
	// It comes first, so that those that it forks from now on need nothing.
	if (!brood->entered_ns || shares_slots(brood, brood->root))
		start_entering(brood, brood->root);
	brood->workers.count = 0;
	VEC_EACH(candidate, &brood->selection.candidates) {
		vec_push(&brood->workers, candidate->pid);
		start_entering(brood, candidate->pid);
	}
	u32_vec_make_set(&brood->workers);
	brood->needs_search = true;
}

static struct error *open_agent(struct brood *brood)
{
	AUTO_FREE char *path = NULL;
	struct error *err = program_find_agent(&path) ?: image_open(path, &brood->own_agent);
	brood->brief.agent = brood->own_agent;
	return err;
}

// An agent takes a slot before it asks. The others have nothing for us to do.
static struct error *hear_requests(struct brood *brood)
{
	struct exchange *exchange = brood->brief.exchange;
	uint32_t requests = exchange->slots.header->jump_requests;
	if (requests == brood->jump_requests)
		return NULL;
	brood->jump_requests = requests;
	struct error *err = brood->brief.agent ? NULL : open_agent(brood);
	for (uint32_t i = 0, used = err ? 0 : exchange_slots_used(exchange); i < used; i++) {
		struct slot *slot = &exchange->slots.slots[i];
		exchange_name_thread(exchange, i);
		pid_t pid = slot->pid;
		// The slot could name any process. A visit that is only for members checks that
		// itself.
		if (slot->state == SLOT_LIVE && atomic_exchange(&slot->wants_jumps, false) &&
		    pid > 0 && (brood->brief.only_members || shares_slots(brood, pid)))
			add_errand(brood, pid, ERRAND_ENTER);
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

// Takes it off the list. If it may work later, it goes back at the end, and this returns true.
static bool reschedule(struct brood *brood, const struct errand *errand, int64_t tried_ns,
		       int64_t patience_ns)
{
	struct pending_errand *at = brood->pending.items;
	while (at->pid != errand->pid)
		at++;
	struct pending_errand pending = *at;
	memmove(at, at + 1, (vec_last(&brood->pending) - at) * sizeof(*at));
	brood->pending.count--;
	pending.first_try_ns = pending.first_try_ns ?: tried_ns;
	int64_t now_ns = clock_now_ns(), waited_ns = now_ns - pending.first_try_ns;
	if (!errand->err || errand->err->code != EAGAIN || waited_ns > patience_ns)
		return false;
	if (!pending.is_announced && waited_ns > ANNOUNCE_NS && errand->kind != ERRAND_LEAVE) {
		notice("still waiting to enter process %d: %s", errand->pid, errand->err->message);
		pending.is_announced = true;
	}
	pending.next_try_ns = now_ns + MIN(waited_ns / 8, ROUND_NS);
	vec_push(&brood->pending, pending);
	return true;
}

// Runs some of those that are due, and returns the ones that are over.
static errand_vec run_due(struct brood *brood, int64_t patience_ns)
{
	int64_t now_ns = clock_now_ns();
	errand_vec errands = { 0 };
	VEC_EACH(pending, &brood->pending)
		if (pending->next_try_ns <= now_ns)
			vec_push(&errands,
				 { pending->pid, pending->kind,
				   pending->first_try_ns &&
					   now_ns > pending->first_try_ns + IMPATIENT_NS });
	if (errands.count)
		errands.count = errand_run(errands.items, errands.count, &brood->brief);
	size_t over = 0;
	VEC_EACH(errand, &errands) {
		brood->longest_pause_ns = MAX(brood->longest_pause_ns, errand->pause_ns);
		if (reschedule(brood, errand, now_ns, patience_ns))
			error_free(errand->err);
		else
			errands.items[over++] = *errand;
	}
	errands.count = over;
	return errands;
}

static struct error *conclude(struct brood *brood, struct errand *errand, struct learner *learner)
{
	struct error *err = take(&errand->err);
	bool is_root = errand->pid == brood->root;
	if (err && !brood->entered_ns && is_root)
		return err;
	if (!err && errand->kind == ERRAND_LOAD) {
		add_modules(learner, errand->pid);
		add_errand(brood, errand->pid, ERRAND_ENTER);
	} else if (!err && errand->kind == ERRAND_ENTER) {
		brood->entered_ns = clock_now_ns();
		// A worker that is forked before its parent is patched shows up in the next search.
		// So it is over once a search turns up none that needed anything.
		brood->needs_search |= !brood->brief.only_members && (errand->pause_ns || is_root);
	} else if (err && err->code != ESRCH && brood->brief.only_members) {
		brood->brief.exchange->slots.header->troubles[TROUBLE_READ_ONLY]++;
	} else if (err && err->code != ESRCH && kinship_of(brood, errand->pid) != RUNS_OTHER) {
		if (is_root && !brood->workers.count)
			return err;
		error_print(error_wrap(take(&err), "a worker goes unguarded"));
	}
	error_free(err);
	return NULL;
}

static int64_t next_try_ns(const struct brood *brood)
{
	int64_t soonest_ns = INT64_MAX;
	VEC_EACH(pending, &brood->pending)
		soonest_ns = MIN(soonest_ns, pending->next_try_ns);
	return soonest_ns;
}

static bool has_untried(const struct brood *brood)
{
	return next_try_ns(brood) == 0;
}

struct error *brood_tend(struct brood *brood, struct learner *learner)
{
	enum phase phase = brood->brief.exchange->board->phase;
	if (phase == PHASE_OFF)
		return NULL;
	if (brood->is_tracing && phase != PHASE_TRACE)
		end_tracing(brood);
	struct error *failure = hear_requests(brood);
	if (brood->needs_search && !has_untried(brood))
		find_workers(brood);
	if (brood->is_tracing && brood->entered_ns && !has_untried(brood))
		select_workers(brood, learner);
	// An agent waits in vain while we fail, so that has to come to light.
	AUTO_VEC errand_vec errands =
		run_due(brood, brood->brief.only_members ? ANNOUNCE_NS : INT64_MAX);
	VEC_EACH(errand, &errands) {
		struct error *err = conclude(brood, errand, learner);
		error_free(failure ? err : NULL);
		failure = failure ?: err;
	}
	return failure;
}

int64_t brood_due_ns(const struct brood *brood)
{
	if (brood->brief.exchange->board->phase == PHASE_OFF)
		return INT64_MAX;
	return brood->needs_search ? 0 : next_try_ns(brood);
}

bool brood_is_complete(const struct brood *brood)
{
	return !brood->needs_search && !brood->pending.count;
}

static void find_members(struct brood *brood)
{
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(pid, &processes)
		if (!u32_set_has(&brood->workers, *pid) && shares_slots(brood, (pid_t)*pid))
			add_errand(brood, (pid_t)*pid, ERRAND_LEAVE);
	VEC_EACH(pending, &brood->pending)
		vec_push(&brood->workers, pending->pid);
	u32_vec_make_set(&brood->workers);
}

static struct error *explain_kept_guards(struct error *cause, pid_t pid)
{
	return error_hint(error_wrap(cause, "process %d keeps its guards", pid),
			  "It runs on unharmed. Attach again and detach, to take them out.");
}

// Returns whether another round is needed: a process that was still patched may have forked.
static bool leave_once(struct brood *brood, struct error **failure)
{
	find_members(brood);
	bool goes_on = false;
	while (brood->pending.count) {
		clock_sleep_until(next_try_ns(brood));
		AUTO_VEC errand_vec errands = run_due(brood, LEAVE_NS);
		VEC_EACH(errand, &errands) {
			struct error *err = errand->err;
			goes_on |= err || errand->pause_ns || errand->is_impatient;
			if (err && err->code != ESRCH && !*failure &&
			    shares_slots(brood, errand->pid))
				*failure = explain_kept_guards(take(&err), errand->pid);
			error_free(err);
		}
	}
	return goes_on;
}

// A member that has since dropped privileges is known only by its slots.
static struct error *check_none_is_hidden(const struct brood *brood)
{
	const struct exchange *exchange = brood->brief.exchange;
	for (uint32_t i = 0, used = exchange_slots_used(exchange); i < used; i++) {
		pid_t pid = exchange->slots.slots[i].pid;
		if (exchange->slots.slots[i].state == SLOT_LIVE &&
		    kinship_of(brood, pid) == RUNS_UNSEEN)
			return explain_kept_guards(target_refusal(pid, EACCES), pid);
	}
	return NULL;
}

struct error *brood_leave(struct brood *brood)
{
	brood->brief.exchange->board->phase = PHASE_OFF;
	brood->workers.count = brood->pending.count = 0;
	struct error *failure = NULL;
	for (int64_t since_ns = clock_now_ns();
	     leave_once(brood, &failure) && clock_now_ns() - since_ns < 2 * LEAVE_NS;)
		continue;
	return failure ?: check_none_is_hidden(brood);
}
