// SPDX-License-Identifier: GPL-2.0-or-later
// The model of branch prediction. Each function learns an outcome, and says if it was a surprise.
#pragma once
#include "tool.h"

#define PREDICTOR_EVENTS (EVENT_BIT(SIM_BRANCH_MISSES) | EVENT_BIT(SIM_RETURN_MISSES))

enum { DIRECTIONS = 1 << 16, TARGETS = 1 << 12, RETURN_DEPTH = 16 };

struct predictor {
	uint16_t history; // A bit for each of the latest conditional branches.
	uint16_t path;	  // A hash of the latest indirect targets.
	uint8_t directions[DIRECTIONS];
	Addr targets[TARGETS];
};

// A ring, so that deeper calls overwrite the oldest.
struct return_stack {
	unsigned top;
	Addr addresses[RETURN_DEPTH];
};

// McFarling's gshare: counters of two bits, chosen by the address and the history.
ALWAYS_INLINE bool mispredicts_direction(struct predictor *predictor, Addr address, bool is_taken)
{
	static const uint8_t next_confidence[4][2] = { { 0, 1 }, { 0, 2 }, { 1, 3 }, { 2, 3 } };
	uint8_t *confidence = &predictor->directions[(address ^ predictor->history) % DIRECTIONS];
	bool expected_taken = *confidence >= 2;
	predictor->history = predictor->history << 1 | is_taken;
	*confidence = next_confidence[*confidence][is_taken];
	return expected_taken != is_taken;
}

ALWAYS_INLINE bool mispredicts_target(struct predictor *predictor, Addr address, Addr target)
{
	Addr *expected = &predictor->targets[(address ^ predictor->path) % TARGETS];
	bool is_surprise = *expected != target;
	*expected = target;
	predictor->path = predictor->path << 4 ^ (uint8_t)(target ^ target >> 6);
	return is_surprise;
}

ALWAYS_INLINE void expect_return(struct return_stack *stack, Addr address)
{
	stack->addresses[++stack->top % RETURN_DEPTH] = address;
}

ALWAYS_INLINE bool mispredicts_return(struct return_stack *stack, Addr target)
{
	return stack->addresses[stack->top-- % RETURN_DEPTH] != target;
}
