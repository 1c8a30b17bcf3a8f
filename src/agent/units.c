#include "agent/units.h"

#include "abi/cutter.h"
#include "agent/backlogs.h"
#include "agent/clients.h"
#include "agent/coverage.h"
#include "agent/inputs.h"
#include "agent/probe.h"
#include "agent/replies.h"
#include "agent/shared.h"
#include "agent/waits.h"

enum { FEW_TYPES = 12 };

void units_prepare(void)
{
	const struct rules *rules = &agent.board->rules;
	uint64_t quick_ticks = rules_lowest_threshold(rules);
	// Until there are thresholds, the rules have ones that nothing can reach.
	agent.is_learning = quick_ticks == UINT64_MAX;
	agent.marker_count = rules->marker_count;
	uint64_t lowest_limit = agent.is_learning ? 0 : UINT64_MAX;
	for (unsigned i = 0; i < rules->loop_count; i++) {
		cutter_add_loop(&agent.loops, i, rules->loops[i]);
		lowest_limit = MIN(lowest_limit, rules->backlog_limit_ticks[i] ?: UINT64_MAX);
		if (rules->loops[i].starts_at_wait)
			quick_ticks = MIN(quick_ticks, rules->shortest_slice_ticks);
	}
	agent.quick_ticks = agent.is_learning && rules_follow_requests(rules) ? 0 : quick_ticks;
	agent.lowest_backlog_limit_ticks = lowest_limit;
	agent.late_reply_ticks = rules->late_reply_ticks;
	agent.sees_replies = rules->sees_replies;
	agent.request_bytes =
		agent.board->request_level == LEVEL_VERB ? REQUEST_HEAD_BYTES : REQUEST_BYTES;
	waits_prepare();
	// Thresholds break ties. The larger table's pages are not touched unless it is in use.
	for (size_t i = 0; agent.elections && i <= UINT64_MAX >> agent.election_shift; i++)
		atomic_store_explicit(&agent.elections[i], 0, memory_order_relaxed);
}

void units_forget_rules(void)
{
	// Only what was used is cleared, so that no other page is touched.
	memset(agent.markers, 0, agent.marker_count * sizeof(*agent.markers));
	memset(agent.waits, 0, agent.wait_count * sizeof(*agent.waits));
	agent.marker_count = agent.wait_count = 0;
	agent.idle_calls = 0;
}

void units_place_module(uint32_t module, uintptr_t bias)
{
	const struct rules *rules = &agent.board->rules;
	bool has_few = rules->type_count <= FEW_TYPES;
	size_t count = has_few ? LENGTH(agent.few_elections) : LENGTH(agent.many_elections);
	agent.elections = has_few ? agent.few_elections : agent.many_elections;
	agent.election_shift = 64 - __builtin_ctzll(count);
	for (unsigned i = 0; i < rules->marker_count; i++) {
		struct marker marker = rules->markers[i];
		marker.returns_to += bias;
		if (marker.module == module)
			agent.markers[i] = marker;
	}
	waits_place_module(module, bias);
}

// The slot's index, or UINT32_MAX.
static uint32_t claim_free_slot(void)
{
	for (uint32_t i = 0; i < agent.board->slot_count; i++) {
		struct slot *slot = &agent.slots[i];
		uint32_t state = SLOT_FREE, used = agent.header->slots_used;
		if (slot->state != SLOT_FREE ||
		    !atomic_compare_exchange_strong(&slot->state, &state, SLOT_CLAIMED))
			continue;
		while (used <= i &&
		       !atomic_compare_exchange_weak(&agent.header->slots_used, &used, i + 1))
			continue;
		return i;
	}
	return UINT32_MAX;
}

static bool do_without_slot(enum trouble trouble)
{
	agent_count_trouble(trouble);
	thread.has_left = true;
	return false;
}

__attribute__((cold, noinline)) bool units_claim_slot(void)
{
	if (thread.stats || thread.has_left)
		return !thread.has_left;
	int32_t pid = (int32_t)SYS(getpid), tid = (int32_t)SYS(gettid);
	if (pid < 0 || tid < 0)
		return do_without_slot(TROUBLE_FILTER);
	uint32_t index = claim_free_slot();
	if (index == UINT32_MAX)
		return do_without_slot(TROUBLE_NO_SLOT);
	struct slot *slot = &agent.slots[index];
	struct slot_stats *stats = shared_stats(index);
	if (!stats) {
		slot->state = SLOT_FREE;
		return do_without_slot(TROUBLE_NO_SLOT);
	}
	thread.is_pthread = tid != pid;
	slot->pid = pid;
	slot->tid = tid;
	slot->state = SLOT_LIVE;
	thread.slot = slot;
	thread.stats = stats;
	inputs_begin_thread(index);
	return true;
}

__attribute__((cold, noinline)) bool units_start_serving(void)
{
	agent_note_served();
	return units_claim_slot();
}

static inline uint64_t hash_votes(const struct thread *self)
{
	const struct votes *votes = &self->slot->votes;
	uint64_t high = votes->words[1] ^ votes->words[1] >> 32;
	return votes->words[0] * UINT64_C(0x9e3779b97f4a7c15) +
	       high * UINT64_C(0xc2b2ae3d27d4eb4f) +
	       (self->cutter.loop + 1) * UINT64_C(0x165667b19e3779f9);
}

static inline _Atomic uint64_t *election_for(uint64_t hash)
{
	return &agent.elections[hash >> agent.election_shift];
}

// The class that these votes elected last time, or more than MAX_CLASSES if that is forgotten.
static inline uint64_t recall_election(uint64_t hash)
{
	return atomic_load_explicit(election_for(hash), memory_order_relaxed) ^
	       (hash & ~UINT64_C(0xff));
}

static unsigned elect(const struct thread *self)
{
	uint64_t hash = hash_votes(self), class = recall_election(hash);
	if (class >= MAX_CLASSES) {
		class = rules_elect(&agent.board->rules, self->cutter.loop, &self->slot->votes);
		atomic_store_explicit(election_for(hash), (hash & ~UINT64_C(0xff)) | class,
				      memory_order_relaxed);
	}
	return class;
}

// The steps between a wait and a marker cast no vote and serve nobody, and are not counted.
static inline bool is_counted(const struct slot *slot, bool at_marker)
{
	return votes_any(&slot->votes) || (at_marker && slot->request_fd >= 0) ||
	       agent.loops.rules[0].follows_requests;
}

// Whether the marker's frame is so far above the one at sp that it may lie on another stack.
static inline bool marker_is_far(const struct cutter *cutter, uintptr_t sp)
{
	enum { NEAR_BYTES = 8192 }; // Too few to span a stack.
	return sp < cutter->marker_sp && UNLIKELY(cutter->marker_sp - sp > NEAR_BYTES);
}

static inline struct thread *thread_of(const struct cutter *cutter)
{
	return (struct thread *)((char *)cutter - offsetof(struct thread, cutter));
}

static inline bool host_in_marker(const struct cutter *cutter, uintptr_t sp)
{
	const uint64_t *marker_sp = (const uint64_t *)cutter->marker_sp;
	return sp < cutter->marker_sp &&
	       (!marker_is_far(cutter, sp) || probe_stack_is_readable(marker_sp)) &&
	       arch_call_is_pending(marker_sp, thread_of(cutter)->marker_return);
}

__attribute__((noinline)) static void finish(struct thread *self, uint64_t now, bool at_marker)
{
	const struct rules *rules = &agent.board->rules;
	// After a move between CPUs whose clocks disagree, time can seem to run backwards.
	uint64_t elapsed = now > self->start_ticks ? now - self->start_ticks : 0;
	unsigned class = elect(self);
	bool overran = elapsed >= rules->classes[class].threshold_ticks;
	bool is_in_backlog = backlogs_note_unit(self, now, elapsed, overran);
	bool counts = is_counted(self->slot, at_marker);
	if (counts || elapsed >= rules->shortest_slice_ticks) {
		self->stats->class_seen[class] = true;
		self->stats->classes[class].histogram[bucket_of(elapsed)] += counts;
		if (is_in_backlog)
			backlogs_add(self, &self->stats->classes[class].latest, elapsed);
	}
	// Each type comes here for its first unit of every length, which makes a fair sample.
	if (agent.is_learning && class < rules->type_count &&
	    self->stats->classes[class].histogram[bucket_of(elapsed)] == 1)
		replies_sample_type(class, now);
	bool has_kinds = rules_follow_requests(rules);
	if (agent.is_learning && has_kinds)
		replies_sample_kind(class, now);
	if (!overran)
		return;
	uintptr_t request = has_kinds ? (uintptr_t)replies_describe_unit(class, now) : 0;
	agent_post_overrun(self, (struct overrun){ self->start_ticks, now, self->slot->votes,
						   self->cutter.loop, .request_address = request });
}

// Does what finish would for a healthy unit like many before it, with no call. Else returns false.
__attribute__((always_inline)) static inline bool finish_quickly(struct thread *self, uint64_t now,
								 bool at_marker)
{
	uint64_t elapsed = now - self->start_ticks;
	if (UNLIKELY(!self->start_ticks || elapsed >= agent.quick_ticks))
		return !self->backlog_ticks;
	if (!is_counted(self->slot, at_marker))
		return true;
	uint64_t class = recall_election(hash_votes(self));
	if (UNLIKELY(class >= MAX_CLASSES))
		return false;
	struct class_stats *stats = &self->stats->classes[class];
	uint32_t *count = &stats->histogram[bucket_of(elapsed)];
	if (UNLIKELY(!*count))
		return false;
	++*count;
	backlogs_add(self, &stats->latest, elapsed);
	return true;
}

__attribute__((always_inline)) static inline void begin(struct thread *self, uint64_t now,
							unsigned loop)
{
	struct slot *slot = self->slot;
	if (!self->backlog_ticks)
		backlogs_set_start(self, now);
	self->start_ticks = now;
	// The start goes first, so the watchdog never takes the new unit's votes for the old one's.
	atomic_store_explicit(&slot->start_ticks, now, memory_order_release);
	slot->votes = (struct votes){ 0 };
	slot->request_fd = -1;
	slot->loop = loop;
	slot->unit_count++;
}

__attribute__((noinline)) static void leave_backlog(struct thread *self, uint64_t now,
						    const struct call *wait, uintptr_t sp)
{
	backlogs_before_wait(self, now, wait,
			     agent.is_learning && host_in_marker(&self->cutter, sp));
}

__attribute__((always_inline)) static inline void end(struct thread *self, const struct call *wait,
						      uintptr_t sp)
{
	if (!self->start_ticks)
		return;
	uint64_t now = agent_ticks();
	if (UNLIKELY(!finish_quickly(self, now, false)))
		finish(self, now, false);
	if (UNLIKELY(now - self->backlog_ticks >= agent.lowest_backlog_limit_ticks ||
		     (self->job.slice_ticks | self->job.deadline_ticks)))
		leave_backlog(self, now, wait, sp);
	else
		backlogs_set_start(self, 0);
	self->start_ticks = 0;
	atomic_store_explicit(&self->slot->start_ticks, 0, memory_order_release);
}

void units_end(void)
{
	end(units_thread(), NULL, 0);
}

// The rest of what the cutter asks of its host.

CUTTER_INLINE struct cutter_process *host_process(struct cutter *cutter)
{
	return &agent.loops;
}

CUTTER_INLINE bool host_in_unit(const struct cutter *cutter)
{
	return thread_of(cutter)->start_ticks;
}

CUTTER_INLINE bool host_can_time_units(struct cutter *cutter)
{
	return LIKELY(thread_of(cutter)->stats) || units_start_serving();
}

CUTTER_INLINE void host_begin_unit(struct cutter *cutter, unsigned loop, bool at_marker)
{
	struct thread *self = thread_of(cutter);
	uint64_t now = agent_ticks();
	if (at_marker && self->start_ticks)
		finish(self, now, true);
	begin(self, now, loop);
}

CUTTER_INLINE void host_end_unit(struct cutter *cutter, const struct call *wait, uintptr_t sp)
{
	end(thread_of(cutter), wait, sp);
}

static const struct idle_rule *host_find_rule(struct cutter *cutter, const struct call *wait)
{
	return waits_find_idle(wait);
}

static bool host_may_block(const struct call *wait)
{
	return waits_may_block(wait);
}

static bool host_waits_for_pipe(const struct call *wait, unsigned latest_count)
{
	return waits_for_pipes(wait, latest_count);
}

static struct wait_source host_source(const struct call *wait)
{
	return (struct wait_source){ (uint32_t)wait->args[0], wait->which };
}

// Asking the kernel about each wait for a back end would cost a proxy too much.
static bool host_waits_for_client(struct cutter *cutter, const struct call *wait)
{
	uintptr_t *work_sp = &thread_of(cutter)->work_sp;
	if (*work_sp == (uintptr_t)wait->caller.sp)
		return false;
	bool is_for_client = clients_are_awaited(wait);
	*work_sp = is_for_client ? *work_sp : (uintptr_t)wait->caller.sp;
	return is_for_client;
}

static bool host_has_hung_up(struct cutter *cutter)
{
	return thread_of(cutter)->hung_up_ticks == thread_of(cutter)->start_ticks;
}

void units_note_hang_up(int fd)
{
	struct thread *self = units_thread();
	if (self->start_ticks && fd == self->slot->request_fd &&
	    !agent.loops.rules[self->cutter.loop].starts_at_wait)
		self->hung_up_ticks = self->start_ticks;
}

bool units_is_in_marker(const uint64_t *sp)
{
	return host_in_marker(&units_thread()->cutter, (uintptr_t)sp);
}

const struct idle_rule *units_before_wait(const struct call *call)
{
	if (UNLIKELY(call->which == CALL_syscall) && !waits_is_wait(call))
		return NULL;
	return cutter_before_wait(&units_thread()->cutter, call, (uintptr_t)call->caller.sp);
}

__attribute__((noinline)) static void after_wait_slowly(unsigned loop, uintptr_t sp)
{
	coverage_note_loop();
	backlogs_resume(units_thread());
	cutter_after_wait(&units_thread()->cutter, loop, sp);
}

// Every case that makes a call is sent elsewhere first, so the usual one saves no register.
void units_after_wait(unsigned loop, const uint64_t *sp)
{
	struct thread *self = units_thread();
	bool is_contained = agent.loops.rules[loop].is_contained;
	if (UNLIKELY(self->backlog_ticks || !self->stats ||
		     (is_contained && marker_is_far(&self->cutter, (uintptr_t)sp))))
		after_wait_slowly(loop, (uintptr_t)sp);
	else
		cutter_after_wait(&self->cutter, loop, (uintptr_t)sp);
}

void units_note_pipe(void)
{
	cutter_note_pipe(&thread.cutter);
}

static inline bool is_marker(const struct marker *marker, struct arch_caller caller)
{
	return LIKELY(arch_return_address(caller) == marker->returns_to) || marker->any_caller;
}

ARCH_HOOK __attribute__((used)) static void pass_marker(uint32_t index, struct arch_caller caller)
{
	while (index < agent.marker_count && !is_marker(&agent.markers[index], caller))
		index++;
	if (index >= agent.marker_count)
		return;
	coverage_note_loop();
	backlogs_resume(&thread);
	if (cutter_pass_marker(&thread.cutter, index, agent.markers[index].loop,
			       (uintptr_t)caller.sp))
		thread.marker_return = arch_return_address(caller);
}

// A marker is known at the entry of the function that it calls, by the return address. At its usual
// depth the cutter would surely begin a unit, so after a healthy one we do, with no call.
ARCH_HOOK void units_marker_hook(uint32_t first_marker)
{
	struct thread *self = units_thread();
	struct arch_caller caller = ARCH_HOOK_CALLER();
	const struct marker *marker = &agent.markers[first_marker];
	if (LIKELY((uintptr_t)caller.sp == *cutter_usual_sp(&self->cutter, first_marker) &&
		   is_marker(marker, caller))) {
		uint64_t now = agent_ticks();
		if (LIKELY(finish_quickly(self, now, true))) {
			unsigned loop = marker->loop;
			begin(self, now, loop);
			cutter_note_unit(&self->cutter, loop);
			self->cutter.marker_sp = (uintptr_t)caller.sp;
			self->marker_return = arch_return_address(caller);
			return;
		}
	}
	ARCH_CALL_HOOK(pass_marker, first_marker, caller);
}

static void leave(enum slot_state state)
{
	struct slot *slot = thread.slot;
	units_after_fork();
	thread.has_left = true;
	if (slot != &idle_slot)
		slot->state = state;
}

void units_thread_exits(void)
{
	if (cutter_exit_ends_unit(&thread.cutter, false))
		finish(&thread, agent_ticks(), false);
	leave(SLOT_ENDED);
}

void units_process_exits(void)
{
	if (cutter_exit_ends_unit(&thread.cutter, true))
		finish(&thread, agent_ticks(), false);
	units_claim_slot();
	leave(SLOT_EXITING);
}

void units_after_fork(void)
{
	for (size_t i = 0; i < LENGTH(thread.cutter.usual_sps); i++)
		thread.cutter.usual_sps[i] = 0;
	thread.slot = &idle_slot;
	thread.stats = NULL;
	thread.start_ticks = thread.backlog_ticks = 0;
	thread.job = (struct job){ 0 };
	thread.follower = (struct follower){ 0 };
	thread.reader = (struct reader){ .fd = -1 };
	thread.replier = (struct replier){ 0 };
	thread.unguarded_reads = 0;
	thread.has_left = false;
}
