// Combines the threads' loops, and chooses among them.
#pragma once
#include "guard/learn/loop/loop.h"
#include "guard/learn/traces.h"

typedef VEC(struct loop) loop_vec;

struct loops {
	uint32_t executable;
	loop_vec found; // The busiest first.
	loop_vec rejected;
	u32_vec waiting_code;
	uint32_t left_out; // The loops, markers and waits for which there was no room.
};

// The loops worth guarding, all of one executable: the one that turned most.
struct loops loops_find(const struct traces *traces);
// One loop whose units are the calls of the function with this name, if there were any.
struct loops loops_by_hand(const struct traces *traces, const char *name);
// Writes into the profile what was weighed and left out.
void loops_describe(const struct loops *loops, const struct traces *traces,
		    struct profile *profile);
void loops_free(struct loops *loops);
