#include "guard/enter/attach/idle_waits.h"

#include <sys/syscall.h>

// The most between a system call and its function's return address.
enum { LIBC_FRAME_WORDS = 24 };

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
		if (!rule->starts_unit || !rule->frame_count || !call_waits_for_fds(rule->call))
			continue;
		struct location first = rule->frames[0].returns_to;
		for (size_t i = 0; i < LENGTH(words); i++) {
			uint64_t at = sp + i * sizeof(*words);
			if (words[i] == biases[first.module] + first.address &&
			    has_frames(jumps, rule, biases, at)) {
				out->sp = (void *)at;
				out->loop = rule->loop;
				out->fd = call_role(rule->call) == ROLE_INPUT ? out->fd : -1;
				return true;
			}
		}
	}
	return false;
}

_Static_assert(sizeof(struct adopted_wait) == ARCH_WAIT_NOTE_SIZE, "it is the note");

static void adopt(struct tracee *tracee, const struct jumps *jumps, const struct rules *rules,
		  const uint64_t *biases)
{
	const struct target *target = tracee->target;
	uint64_t hook = (uintptr_t)target->control.wait_return;
	arch_user_regs user = tracee->user;
	uint64_t sp = arch_unhooked_sp(&user, target->memory, hook);
	struct arch_system_call call = arch_system_call_of(&user);
	struct adopted_wait wait = { .fd = (int)call.args[0] };
	bool is_read = call.number == SYS_read || call.number == SYS_recvfrom;
	if (sp &&
	    (rules_follow_requests(rules) ? is_read : find_wait(jumps, rules, biases, sp, &wait)) &&
	    arch_hook_wait(&user, target->memory, &target->gadgets, hook, &wait)) {
		tracee->user = user;
		tracee_store_registers(tracee);
	}
}

void idle_waits_adopt(struct threads *threads, const struct jumps *jumps, const struct rules *rules)
{
	AUTO_FREE uint64_t *biases = xcalloc(MAX_MODULES, sizeof(*biases));
	VEC_EACH(patched, &jumps->modules)
		biases[patched->plan->module % MAX_MODULES] = patched->module->bias;
	VEC_EACH(member, &threads->seized) {
		struct tracee *tracee = *member;
		struct arch_system_call call = arch_system_call_of(&tracee->user);
		if (tracee->state == TRACEE_STOPPED && call.number >= 0 &&
		    arch_will_restart(call.result))
			adopt(tracee, jumps, rules, biases);
	}
}
