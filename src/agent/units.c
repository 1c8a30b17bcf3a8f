#include "agent/units.h"

void units_prepare(void)
{
	const struct rules *rules = &agent.board->rules;
	agent.lowest_threshold_ticks = rules_lowest_threshold(rules);
	agent.idle_calls = rules->idle_calls;
	agent.marker_count = rules->marker_count;
	for (unsigned i = 0; i < rules->loop_count; i++)
		agent.loop_started[i] = !rules->loops[i].starts_at_wait;
}

void units_place_module(uint32_t module, uintptr_t bias)
{
	const struct rules *rules = &agent.board->rules;
	agent.biases[module] = bias;
	for (unsigned i = 0; i < rules->marker_count; i++) {
		const struct marker_rule *rule = &rules->markers[i];
		if (rule->returns_to.module == module)
			agent.markers[i] =
				(struct marker){ bias + rule->returns_to.address, rule->loop,
						 rules->loops[rule->loop].by_hand };
	}
}

__attribute__((cold, noinline)) bool units_claim_slot(void)
{
	if (thread.ledger || thread.has_left)
		return !thread.has_left;
	for (uint32_t i = 0; i < agent.board->slot_count; i++) {
		struct slot *slot = &agent.slots.slots[i];
		uint32_t state = SLOT_FREE, used = agent.slots.header->slots_used;
		if (slot->state != SLOT_FREE ||
		    !atomic_compare_exchange_strong(&slot->state, &state, SLOT_CLAIMED))
			continue;
		while (used <= i &&
		       !atomic_compare_exchange_weak(&agent.slots.header->slots_used, &used, i + 1))
			continue;
		slot->pid = (int32_t)SYS(getpid);
		slot->tid = (int32_t)SYS(gettid);
		slot->state = SLOT_LIVE;
		thread.slot = slot;
		thread.ledger = slots_ledger(&agent.slots, i);
		return true;
	}
	agent_count_trouble(TROUBLE_NO_SLOT);
	thread.has_left = true;
	return false;
}

static inline uint64_t hash_votes(const struct votes *votes)
{
	uint64_t high = votes->words[1] ^ votes->words[1] >> 32;
	return votes->words[0] * UINT64_C(0x9e3779b97f4a7c15) +
	       high * UINT64_C(0xc2b2ae3d27d4eb4f) +
	       (thread.loop + 1) * UINT64_C(0x165667b19e3779f9);
}

// The class that these votes elected last time, or more than MAX_CLASSES if that is forgotten.
static inline uint64_t recall_election(uint64_t hash)
{
	return atomic_load_explicit(&agent.elections[hash >> 56], memory_order_relaxed) ^
	       (hash & ~UINT64_C(0xff));
}

static unsigned elect(const struct votes *votes)
{
	uint64_t hash = hash_votes(votes), class = recall_election(hash);
	if (class >= MAX_CLASSES) {
		class = rules_elect(&agent.board->rules, thread.loop, votes);
		atomic_store_explicit(&agent.elections[hash >> 56],
				      (hash & ~UINT64_C(0xff)) | class, memory_order_relaxed);
	}
	return class;
}

// The steps between a wait and a marker cast no vote and serve nobody, and are not counted.
static inline bool is_counted(const struct slot *slot, bool at_marker)
{
	return votes_any(&slot->votes) || (at_marker && slot->request_fd >= 0);
}

static void finish(uint64_t now, bool at_marker)
{
	struct slot *slot = thread.slot;
	// After a move between CPUs whose clocks disagree, time can seem to run backwards.
	uint64_t elapsed = now > thread.start_ticks ? now - thread.start_ticks : 0;
	unsigned class = elect(&slot->votes);
	if (is_counted(slot, at_marker)) {
		thread.ledger->class_seen[class] = true;
		thread.ledger->histograms[class][bucket_of(elapsed)]++;
	}
	if (elapsed < agent.board->rules.classes[class].threshold_ticks)
		return;
	uint32_t count = slot->overrun_count;
	thread.ledger->overruns[count % OVERRUN_RING] =
		(struct overrun){ thread.start_ticks, now, slot->votes, thread.loop,
				  slot->request_fd };
	atomic_store_explicit(&slot->overrun_count, count + 1, memory_order_release);
}

// Does what finish would for a healthy unit like many before it, with no call. Else returns false.
__attribute__((always_inline)) static inline bool finish_quickly(uint64_t now, bool at_marker)
{
	uint64_t elapsed = now - thread.start_ticks;
	if (UNLIKELY(!thread.start_ticks || elapsed >= agent.lowest_threshold_ticks))
		return !thread.start_ticks;
	if (!is_counted(thread.slot, at_marker))
		return true;
	uint64_t class = recall_election(hash_votes(&thread.slot->votes));
	if (UNLIKELY(class >= MAX_CLASSES))
		return false;
	uint32_t *count = &thread.ledger->histograms[class][bucket_of(elapsed)];
	if (UNLIKELY(!*count))
		return false;
	++*count;
	return true;
}

__attribute__((always_inline)) static inline void begin(uint64_t now, unsigned loop)
{
	struct slot *slot = thread.slot;
	thread.start_ticks = now;
	thread.loop = loop;
	thread.pipe_count = 0;
	// The start goes first, so the watchdog never takes the new unit's votes for the old one's.
	atomic_store_explicit(&slot->start_ticks, now, memory_order_release);
	slot->votes = (struct votes){ 0 };
	slot->request_fd = -1;
	slot->loop = loop;
	slot->unit_count++;
}

static inline bool can_begin(unsigned loop)
{
	return LIKELY(agent.loop_started[loop]) && (LIKELY(thread.ledger) || units_claim_slot());
}

void units_begin(unsigned loop, const uint64_t *sp)
{
	if (!agent.board->rules.loops[loop].is_contained || !units_inside_marker(sp))
		thread.marker_sp = NULL;
	thread.idle_sp = sp;
	if (can_begin(loop))
		begin(x86_ticks(), loop);
}

void units_end(void)
{
	if (!thread.start_ticks)
		return;
	uint64_t now = x86_ticks();
	if (!finish_quickly(now, false))
		finish(now, false);
	thread.start_ticks = 0;
	atomic_store_explicit(&thread.slot->start_ticks, 0, memory_order_release);
}

static inline bool is_marker(const struct marker *marker, const uint64_t *sp)
{
	return LIKELY(*sp == marker->returns_to) || marker->by_hand;
}

static inline const uint64_t **usual_sp(uint32_t first_marker)
{
	return &thread.loop_sps[first_marker % LENGTH(thread.loop_sps)];
}

X86_HOOK __attribute__((used)) static void pass_marker(uint32_t first_marker, const uint64_t *sp)
{
	const struct marker *marker = &agent.markers[first_marker];
	while (marker < agent.markers + agent.marker_count && !is_marker(marker, sp))
		marker++;
	if (marker == agent.markers + agent.marker_count || !can_begin(marker->loop))
		return;
	// A loop that a unit runs while it waits for its own child is part of that unit. So is a
	// recursive call of a function that was named by hand.
	bool is_nested = marker->by_hand ? units_inside_marker(sp)
					 : thread.pipe_count && sp < *usual_sp(first_marker);
	if (is_nested && thread.start_ticks)
		return;
	*usual_sp(first_marker) = sp;
	uint64_t now = x86_ticks();
	if (thread.start_ticks)
		finish(now, true);
	begin(now, marker->loop);
	thread.marker_sp = sp;
	thread.marker_return = *sp;
}

// A marker is known at the entry of the function that it calls, by the return address. If the stack
// is as deep as last time, then the loop has started, the thread has a slot, and nothing is nested.
X86_HOOK void units_marker_hook(uint32_t first_marker)
{
	const uint64_t *sp = X86_HOOKED_SP();
	const struct marker *marker = &agent.markers[first_marker];
	if (LIKELY(sp == *usual_sp(first_marker) && is_marker(marker, sp))) {
		uint64_t now = x86_ticks();
		if (LIKELY(finish_quickly(now, true))) {
			begin(now, marker->loop);
			thread.marker_sp = sp;
			thread.marker_return = *sp;
			return;
		}
	}
	X86_CALL_HOOK(pass_marker, first_marker, sp);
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
	units_end();
	leave(SLOT_ENDED);
}

void units_process_exits(void)
{
	if (thread.start_ticks && agent.board->rules.loops[thread.loop].one_shot)
		units_end();
	units_claim_slot();
	leave(SLOT_EXITING);
}

void units_after_fork(void)
{
	for (size_t i = 0; i < LENGTH(thread.loop_sps); i++)
		thread.loop_sps[i] = NULL;
	thread.slot = &idle_slot;
	thread.ledger = NULL;
	thread.start_ticks = 0;
	thread.has_left = false;
}
