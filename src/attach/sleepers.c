#include "attach/sleepers.h"

enum {
	LIBC_FRAME_WORDS = 24, // The most between a system call and its function's return address.
	AGENT_STACK = 8 << 10,
};

static bool has_frames(const struct jumps *jumps, const struct wait_rule *rule,
		       const uint64_t *biases, uint64_t sp)
{
	for (const struct wait_frame *frame = rule->frames;
	     frame < rule->frames + rule->frame_count; frame++) {
		uint64_t word;
		if (!target_read(jumps->target, sp + frame->offset, &word, sizeof(word)) ||
		    word != biases[frame->returns_to.module] + frame->returns_to.address)
			return false;
	}
	return true;
}

// A thread that waits for a condition may well wake only to wait again, within libc.
static bool find_wait(const struct jumps *jumps, const struct rules *rules, const uint64_t *biases,
		      uint64_t sp, struct adopted_wait *out)
{
	uint64_t words[LIBC_FRAME_WORDS];
	if (!target_read(jumps->target, sp, words, sizeof(words)))
		return false;
	for (const struct wait_rule *rule = rules->waits; rule < rules->waits + rules->wait_count;
	     rule++) {
		if (!rule->starts_unit || !rule->frame_count || call_role(rule->call) > ROLE_POLL)
			continue;
		struct location first = rule->frames[0].returns_to;
		for (size_t i = 0; i < LENGTH(words); i++) {
			uint64_t at = sp + i * sizeof(*words);
			if (words[i] == biases[first.module] + first.address &&
			    has_frames(jumps, rule, biases, at)) {
				out->sp = (void *)at;
				out->loop = rule->loop;
				out->is_input = call_role(rule->call) == ROLE_INPUT;
				return true;
			}
		}
	}
	return false;
}

static void adopt(struct tracee *tracee, struct adopted_wait *wait)
{
	// Its handler would run before the wait began again, and the program would miss its EINTR.
	if (tracee_has_handler_to_run(tracee))
		return;
	const struct target *target = tracee->target;
	uint64_t scratch = tracee_plan_detour(tracee, sizeof(*wait), AGENT_STACK);
	if (!scratch)
		return;
	wait->number = x86_resuming_call(&tracee->user);
	wait->system_call = x86_system_call_code(&target->waypoints);
	if (target_write(target, scratch, wait, sizeof(*wait))) {
		x86_aim_at_handler(&tracee->user, tracee->frame,
				   (uintptr_t)target->door.go_on_waiting, scratch);
		tracee_store_registers(tracee);
	}
	free(take(&tracee->home)); // It comes home by itself.
}

void sleepers_adopt(struct party *party, const struct jumps *jumps, const struct rules *rules)
{
	AUTO_FREE uint64_t *biases = xcalloc(MAX_MODULES, sizeof(*biases));
	for (const struct module *module = jumps->table.entries;
	     module < jumps->table.entries + jumps->table.count; module++) {
		struct plan plan;
		if (module->segments &&
		    target_read(jumps->target, (uintptr_t)module->plan, &plan, sizeof(plan)))
			biases[plan.module % MAX_MODULES] = module->bias;
	}
	VEC_EACH(member, &party->members) {
		struct tracee *tracee = *member;
		struct x86_system_call call = x86_system_call_of(&tracee->user);
		struct adopted_wait wait = { 0 };
		if (tracee->state == TRACEE_STOPPED && !tracee->held_signal && call.number >= 0 &&
		    x86_will_restart(call.result) &&
		    find_wait(jumps, rules, biases, x86_position_of(&tracee->user).sp, &wait))
			adopt(tracee, &wait);
	}
}
