// A profile as the agent needs it: flat, with times in ticks of the CPU's clock.
#pragma once
#include "abi/calls.h"

enum {
	MAX_MODULES = 1024,
	MAX_LOOPS = 8,
	MAX_LOOP_MARKERS = 8,
	MAX_MARKERS = MAX_LOOPS * MAX_LOOP_MARKERS,
	LATEST_PIPES = 4, // How many of the pipes that it opened a thread remembers.
	MAX_WAITS = 64,
	MAX_WAIT_FRAMES = 16,
	MAX_GUARDS = 128,
	MAX_TYPES = 120,
	// Each loop has one more class, for the units that fit none of its types.
	MAX_CLASSES = MAX_TYPES + MAX_LOOPS,
};

// A link-time address in one of the profile's modules.
struct location {
	uint32_t module;
	uint32_t address;
};

static inline uint64_t location_key(struct location at)
{
	return (uint64_t)at.module << 32 | at.address;
}

static inline bool location_equal(struct location a, struct location b)
{
	return location_key(a) == location_key(b);
}

static inline struct location location_of_key(uint64_t key)
{
	return (struct location){ .module = key >> 32, .address = (uint32_t)key };
}

// A set of guards.
struct votes {
	uint64_t words[MAX_GUARDS / 64];
};

static inline void votes_add(struct votes *votes, unsigned guard)
{
	votes->words[guard / 64] |= UINT64_C(1) << guard % 64;
}

static inline bool votes_have(const struct votes *votes, unsigned guard)
{
	return votes->words[guard / 64] >> guard % 64 & 1;
}

static inline bool votes_any(const struct votes *votes)
{
	return votes->words[0] | votes->words[1];
}

// How the guards bear on one type.
struct ballot {
	struct votes voters;
	struct votes needs;  // These must all fire.
	struct votes vetoes; // None of these may.
};

static inline bool ballot_admits(const struct ballot *ballot, const struct votes *fired)
{
	uint64_t wrong = 0;
	for (size_t i = 0; i < LENGTH(fired->words); i++)
		wrong |= (ballot->needs.words[i] & ~fired->words[i]) |
			 (ballot->vetoes.words[i] & fired->words[i]);
	return !wrong;
}

struct loop_rule {
	bool starts_at_wait; // Turns before its first blocking wait are start-up.
	bool one_shot;	     // A thread or process serves one request, and its exit ends the unit.
	bool is_contained;   // A unit's work is all within its marker's call. Later waits are idle.
	bool by_hand;	     // Any call of its marker's function starts a unit.
	// An interpreter's loop, whose native frames tell nothing. It has no marker or idle wait,
	// and is its program's only one: see agent/requests.h.
	bool follows_requests;
	bool has_clients; // Only for such a loop.
};

struct marker {
	uint64_t returns_to; // At link time on the board, and at run time in the agent's copy.
	uint32_t module;
	uint8_t loop;
	bool any_caller;
};

// A return address that lies at a known distance above a wait's own.
struct wait_frame {
	struct location returns_to;
	uint32_t offset;
};

// An idle wait. One call may wait for the next request and for a lock alike, so it is told by its
// callers; or, with no frames, by the terminal or standard input that it waits for.
struct wait_rule {
	uint8_t call;
	uint8_t loop;
	bool starts_unit;
	uint8_t frame_count;
	int32_t fd;
	struct wait_frame frames[MAX_WAIT_FRAMES];
};

struct class_rule {
	struct ballot ballot;
	uint64_t threshold_ticks;
	uint32_t loop;
};

struct rules {
	uint32_t loop_count, marker_count, wait_count, type_count;
	uint64_t idle_calls; // Those in which some loop may be idle, as call_bits.
	uint64_t shortest_slice_ticks, longest_pause_ticks; // Of a job: see agent/backlogs.h.
	uint64_t late_reply_ticks; // The least that may be too late, or 0 if replies are not timed.
	bool sees_replies;	   // The calls that write are wrapped.
	struct loop_rule loops[MAX_LOOPS];
	uint64_t backlog_limit_ticks[MAX_LOOPS]; // 0 where backlogs are not judged.
	struct marker markers[MAX_MARKERS];
	struct wait_rule waits[MAX_WAITS];
	struct class_rule classes[MAX_CLASSES]; // The types, then each loop's untyped class.
};

static inline bool rules_follow_requests(const struct rules *rules)
{
	return rules->loops[0].follows_requests;
}

static inline bool rules_need_wrapper(const struct rules *rules, enum libc_call call,
				      bool stops_by_ptrace)
{
	// syscall(2) can install a seccomp filter.
	bool may_confine = call_role(call) == ROLE_CONFINE || call == CALL_syscall;
	bool may_be_cut_short = call_waits_for_fds(call) || call_role(call) == ROLE_TRANSFER;
	bool changes_descriptor = call_role(call) == ROLE_OPEN || call_role(call) == ROLE_CLOSE;
	return may_confine || call_is_notification(call) || changes_descriptor ||
	       call_role(call) == ROLE_INPUT || (rules->idle_calls & call_bit(call)) ||
	       (rules->sees_replies && call_may_reply(call)) ||
	       (stops_by_ptrace && may_be_cut_short);
}

static inline uint64_t rules_lowest_threshold(const struct rules *rules)
{
	uint64_t lowest = UINT64_MAX;
	for (unsigned i = 0; i < rules->type_count + rules->loop_count; i++)
		lowest = MIN(lowest, rules->classes[i].threshold_ticks);
	return lowest;
}

static inline unsigned rules_tally(const struct class_rule *type, const struct votes *fired)
{
	// The builtin population count would call into libgcc, which a hook must not.
	unsigned tally = 0;
	for (size_t i = 0; i < LENGTH(fired->words); i++)
		for (uint64_t both = type->ballot.voters.words[i] & fired->words[i]; both;
		     both &= both - 1)
			tally++;
	return tally;
}

// Each guard that fired votes for every type that it belongs to. Of the types that are admitted,
// the one with the most votes wins, and on a tie the one with the highest threshold.
static inline unsigned rules_elect(const struct rules *rules, unsigned loop,
				   const struct votes *fired)
{
	unsigned winner = rules->type_count + loop, most = 0;
	for (unsigned i = 0; i < rules->type_count; i++) {
		const struct class_rule *type = &rules->classes[i];
		if (type->loop != loop || !ballot_admits(&type->ballot, fired))
			continue;
		unsigned tally = rules_tally(type, fired);
		if (tally > most ||
		    (tally == most &&
		     type->threshold_ticks > rules->classes[winner].threshold_ticks)) {
			winner = i;
			most = tally;
		}
	}
	return winner;
}
