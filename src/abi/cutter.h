// The state machine that cuts a thread's calls into units. docs/learning.md gives its rules in
// prose.
//
// It has two hosts: agent/units.c drives it with a live thread, and guard/learn/type/shapes.c with
// a trace. Each defines the host_ functions, so that the agent pays for no indirect call.
#pragma once
#include "abi/cutter_state.h"

#define CUTTER_INLINE __attribute__((always_inline)) static inline

struct call; // A call that may wait, as the host sees it.

static struct cutter_process *host_process(struct cutter *cutter);
static bool host_in_unit(const struct cutter *cutter);
// Whether the call at marker_sp has yet to return, seen from the call at sp.
static bool host_in_marker(const struct cutter *cutter, uintptr_t sp);
static bool host_can_time_units(struct cutter *cutter);
// At a marker, this also ends the unit before it.
static void host_begin_unit(struct cutter *cutter, unsigned loop, bool at_marker);
// The wait is NULL if the unit ends elsewhere.
static void host_end_unit(struct cutter *cutter, const struct call *wait, uintptr_t sp);
// The first of the profile's idle waits that this is, or NULL.
static const struct idle_rule *host_find_rule(struct cutter *cutter, const struct call *wait);
static bool host_may_block(const struct call *wait);
static bool host_waits_for_pipe(const struct call *wait, unsigned latest_count);
static struct wait_source host_source(const struct call *wait);
static bool host_waits_for_client(struct cutter *cutter, const struct call *wait);
static bool host_has_hung_up(struct cutter *cutter); // The unit has closed its only client.

CUTTER_INLINE void cutter_add_loop(struct cutter_process *process, unsigned loop,
				   struct loop_rule rule)
{
	process->rules[loop] = rule;
	process->has_started[loop] |= !rule.starts_at_wait;
}

CUTTER_INLINE const struct loop_rule *cutter_rule(struct cutter *cutter, unsigned loop)
{
	return &host_process(cutter)->rules[loop];
}

CUTTER_INLINE bool cutter_can_begin(struct cutter *cutter, unsigned loop)
{
	return LIKELY(host_process(cutter)->has_started[loop]) && host_can_time_units(cutter);
}

CUTTER_INLINE void cutter_note_unit(struct cutter *cutter, unsigned loop)
{
	cutter->loop = loop;
	cutter->pipe_count = 0;
}

CUTTER_INLINE void cutter_note_pipe(struct cutter *cutter)
{
	cutter->pipe_count += cutter->pipe_count < LATEST_PIPES;
}

CUTTER_INLINE uintptr_t *cutter_usual_sp(struct cutter *cutter, unsigned marker)
{
	return &cutter->usual_sps[marker % LENGTH(cutter->usual_sps)];
}

// Returns whether the thread is now in this marker. It always is if sp is the marker's usual one.
CUTTER_INLINE bool cutter_pass_marker(struct cutter *cutter, unsigned marker, unsigned loop,
				      uintptr_t sp)
{
	if (!cutter_can_begin(cutter, loop))
		return false;
	// A loop that a unit runs while it waits for its own child is part of that unit. So is a
	// recursive call of a function that was named by hand.
	bool is_nested = cutter_rule(cutter, loop)->by_hand
				 ? host_in_marker(cutter, sp)
				 : cutter->pipe_count && sp < *cutter_usual_sp(cutter, marker);
	if (is_nested && host_in_unit(cutter))
		return false;
	// Two loops may share a library. One that polls is entered only by its own wait.
	bool is_shared = loop != cutter->loop && cutter_rule(cutter, loop)->starts_at_wait &&
			 host_in_unit(cutter);
	loop = is_shared ? cutter->loop : loop;
	host_begin_unit(cutter, loop, true);
	cutter_note_unit(cutter, loop);
	if (!is_shared)
		cutter->marker_sp = *cutter_usual_sp(cutter, marker) = sp;
	return !is_shared;
}

// Training cannot show every path to a wait. But whoever blocks on what last brought work waits for
// more; and so does one who blocks on a client, unless the loop has other clients to dispatch.
// Nobody waits for a thread that has hung up on its client.
CUTTER_INLINE bool cutter_waits_for_work(struct cutter *cutter, const struct call *wait)
{
	const struct loop_rule *rule = cutter_rule(cutter, cutter->loop);
	struct wait_source source = host_source(wait);
	if (!host_in_unit(cutter) || rule->by_hand || !host_may_block(wait))
		return false;
	if (host_has_hung_up(cutter))
		return true;
	if (source.argument == cutter->source.argument && cutter->idle_sp &&
	    calls_are_kin(source.call, cutter->source.call))
		return true;
	return !rule->starts_at_wait && call_may_await_clients(source.call) &&
	       host_waits_for_client(cutter, wait);
}

// For a call in which some loop may be idle. If it is idle here, the unit ends, and the result is
// for cutter_after_wait. NULL if the wait is part of the unit.
CUTTER_INLINE const struct idle_rule *cutter_before_wait(struct cutter *cutter,
							 const struct call *wait, uintptr_t sp)
{
	static const struct idle_rule after_marker = { .starts_unit = false };
	if (UNLIKELY(cutter->pipe_count) && host_in_unit(cutter) && sp < cutter->idle_sp &&
	    host_waits_for_pipe(wait, cutter->pipe_count))
		return NULL;
	const struct idle_rule *idle = host_find_rule(cutter, wait);
	if (!idle && cutter_rule(cutter, cutter->loop)->is_contained && cutter->marker_sp &&
	    !host_in_marker(cutter, sp))
		idle = &after_marker;
	if (!idle && cutter_waits_for_work(cutter, wait)) {
		cutter->unforeseen = (struct idle_rule){ cutter->loop, true };
		idle = &cutter->unforeseen;
	} else if (idle) {
		cutter->source = host_source(wait);
	} else {
		return NULL;
	}
	host_end_unit(cutter, wait, sp);
	// Until its first real wait, a program that turns its loop is still starting.
	bool *has_started = &host_process(cutter)->has_started[idle->loop];
	if (UNLIKELY(!*has_started) && idle->starts_unit && host_may_block(wait))
		*has_started = true;
	return idle;
}

// For an idle wait that starts a unit.
CUTTER_INLINE void cutter_after_wait(struct cutter *cutter, unsigned loop, uintptr_t sp)
{
	if (UNLIKELY(host_in_unit(cutter)))
		host_end_unit(cutter, NULL, sp); // One that a signal handler began meanwhile.
	if (!cutter_rule(cutter, loop)->is_contained || !host_in_marker(cutter, sp))
		cutter->marker_sp = 0;
	cutter->idle_sp = sp;
	if (cutter_can_begin(cutter, loop)) {
		host_begin_unit(cutter, loop, false);
		cutter_note_unit(cutter, loop);
	}
}

// A thread's exit ends its unit. A process's is shut-down, unless it lives for one request.
CUTTER_INLINE bool cutter_exit_ends_unit(struct cutter *cutter, bool is_process)
{
	return host_in_unit(cutter) && (!is_process || cutter_rule(cutter, cutter->loop)->one_shot);
}
