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

__attribute__((cold, noinline)) static uint64_t hold_election(uint64_t hash,
							      const struct votes *votes)
{
	uint64_t result =
		(hash & ~UINT64_C(0xff)) | rules_elect(&agent.board->rules, thread.loop, votes);
	atomic_store_explicit(&agent.elections[hash >> 56], result, memory_order_relaxed);
	return result;
}

static inline unsigned elect(const struct votes *votes)
{
	uint64_t hash =
		hash_mix(hash_mix(0, votes->words[1] * 31 + thread.loop + 1), votes->words[0]);
	uint64_t result = atomic_load_explicit(&agent.elections[hash >> 56], memory_order_relaxed);
	return (LIKELY((result ^ hash) <= 0xff) ? result : hold_election(hash, votes)) & 0xff;
}

__attribute__((cold, noinline)) static void report_if_overrun(uint64_t end_ticks)
{
	struct slot *slot = thread.slot;
	const struct class_rule *class = &agent.board->rules.classes[elect(&slot->votes)];
	if (end_ticks - thread.start_ticks < class->threshold_ticks)
		return;
	uint32_t count = slot->overrun_count;
	struct overrun *overrun = &thread.ledger->overruns[count % OVERRUN_RING];
	overrun->start_ticks = thread.start_ticks;
	overrun->end_ticks = end_ticks;
	overrun->votes = slot->votes;
	overrun->loop = thread.loop;
	overrun->request_fd = slot->request_fd;
	atomic_store_explicit(&slot->overrun_count, count + 1, memory_order_release);
}

__attribute__((always_inline)) static inline void finish(uint64_t now, bool at_marker)
{
	const struct slot *slot = thread.slot;
	// After a move between CPUs whose clocks disagree, time can seem to run backwards.
	uint64_t elapsed = now > thread.start_ticks ? now - thread.start_ticks : 0;
	// The steps between a wait and a marker cast no vote and serve nobody, and are not counted.
	if (votes_any(&slot->votes) || (at_marker && slot->request_fd >= 0)) {
		unsigned class = elect(&slot->votes);
		if (UNLIKELY(thread.ledger->histograms[class][bucket_of(elapsed)]++ == 0))
			thread.ledger->class_seen[class] = true;
	}
	if (UNLIKELY(elapsed >= agent.lowest_threshold_ticks))
		report_if_overrun(now);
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
	finish(x86_ticks(), false);
	thread.start_ticks = 0;
	atomic_store_explicit(&thread.slot->start_ticks, 0, memory_order_release);
}

// A marker is known at the entry of the function that it calls, by the return address.
static inline const struct marker *find_marker(uint32_t first, uint64_t returns_to)
{
	for (const struct marker *marker = agent.markers + first;
	     marker < agent.markers + agent.marker_count; marker++)
		if (LIKELY(returns_to == marker->returns_to) || marker->by_hand)
			return marker;
	return NULL;
}

X86_HOOK void units_marker_hook(uint32_t first_marker)
{
	const uint64_t *sp = X86_HOOKED_SP();
	const struct marker *marker = find_marker(first_marker, *sp);
	if (!marker || !can_begin(marker->loop))
		return;
	// A loop that a unit runs while it waits for its own child is part of that unit.
	const uint64_t **usual_sp = &thread.loop_sps[first_marker % LENGTH(thread.loop_sps)];
	if (UNLIKELY(thread.pipe_count) && sp < *usual_sp && thread.start_ticks)
		return;
	// So is a recursive call of a function that was named by hand.
	if (UNLIKELY(marker->by_hand) && thread.start_ticks && units_inside_marker(sp))
		return;
	*usual_sp = sp;
	uint64_t now = x86_ticks();
	if (thread.start_ticks)
		finish(now, true);
	begin(now, marker->loop);
	thread.marker_sp = sp;
	thread.marker_return = *sp;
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
	thread.slot = &idle_slot;
	thread.ledger = NULL;
	thread.start_ticks = 0;
	thread.has_left = false;
}
