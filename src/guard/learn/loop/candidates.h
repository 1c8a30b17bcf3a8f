// The call sites and waits that were weighed in the search for a loop, and why each lost. A profile
// keeps them for `show --why`.
#pragma once
#include "guard/learn/traces.h"
#include "model/profile/profile.h"

// If several rules reject a candidate, the one that comes last here is shown: it got that far.
#define REJECTIONS(X)                                                                        \
	X(NONE, NULL)                                                                        \
	/* As the call that turns the loop. */                                               \
	X(IN_LIBC, "it lies in the C library")                                               \
	X(NO_WAIT, "it reaches no wait or read")                                             \
	X(UNSTEADY, "it has several callees, and most of its calls reach no wait or read")   \
	X(START_UP, "it stopped before the last quarter of the trace")                       \
	X(NARROW, "it repeats over too little of what the thread did")                       \
	X(NO_REQUEST, "it reads no request, and another site does")                          \
	X(NEVER_IDLE, "its function does not wait in a loop, and another site's does")       \
	X(OUTER, "a loop within it reads the requests")                                      \
	X(INNER, "it lies in another loop, and no request shows that it is the main one")    \
	X(RARER, "another site at its depth turns over twice as often")                      \
	X(LATER, "another site comes before it in the loop")                                 \
	/* As a marker or an idle wait. */                                                   \
	X(BEFORE_LOOP, "it came only before the loop began to turn")                         \
	/* As a marker. */                                                                   \
	X(LEADS_TO_WAIT, "it leads to the loop's own wait")                                  \
	X(LITTLE_WORK, "it does too little of the loop's work")                              \
	X(TOO_DEEP, "it lies too far beneath the function that polls")                       \
	X(STRAY_REQUEST, "it reads requests, and the call that turns the loop does not")     \
	X(ONE_CALLEE, "it always calls one function, so it dispatches nothing")              \
	X(LIGHTER, "another dispatching site does far more work")                            \
	X(DEEPER, "another dispatching site is at least as near to the function that polls") \
	X(TRIVIAL, "it is too brief or too rare to be worth timing")                         \
	X(LEADS_TO_MARKER, "it leads to the site that dispatches")                           \
	X(PIECEMEAL, "it repeats only to read one request in pieces")                        \
	X(NO_MODULE, "it lies in no module, so it could not be recognised")                  \
	X(INTERPRETER, "the loop is an interpreter's, whose turns are instructions")         \
	/* As an idle wait. */                                                               \
	X(IN_REQUEST, "it does not come before a turn's request")                            \
	X(IN_WORK, "it lies deeper in the working code than another wait")                   \
	X(RARE_WAIT, "it is rare beside the loop's main wait")                               \
	X(UNKNOWN_CALLER, "its callers are too many, vary in size or lie in no module")      \
	/* As a loop to guard. */                                                            \
	X(NO_LOOP, "no call site turns")                                                     \
	X(OTHER_PROGRAM, "it belongs to another executable")                                 \
	X(FEW_TURNS, "it turned too few times")                                              \
	X(BESIDE_INTERPRETER, "an interpreter's threads serve the clients")                  \
	X(BESIDE_NATIVE, "it is an interpreter's, and native loops do the serving")          \
	X(NO_START, "it has neither a marker nor an idle wait")                              \
	X(CUT_SHORT, "its threads end after one request, beside a busier loop")              \
	X(TIMER, "it takes no request, and mostly wakes by timeout")                         \
	X(BACKGROUND, "it takes no request, and does little beside the busiest loop")        \
	/* As any of those. */                                                               \
	X(OVER_LIMIT, "there is no room for more")

enum rejection {
#define X(name, meaning) REJECT_##name,
	REJECTIONS(X)
#undef X
};

enum candidate_role { AS_TURN, AS_MARKER, AS_IDLE_WAIT };

struct candidate {
	enum candidate_role role;
	enum rejection rejection;
	uint32_t node;
	uint64_t calls, weight, callees; // As in struct site_stats.
};

typedef VEC(struct candidate) candidate_vec;

// Leaves one entry for each site or wait: the winners, and the heaviest few losers of each role.
void candidates_trim(candidate_vec *candidates, const struct traces *traces);
void candidates_describe(const candidate_vec *candidates, const struct traces *traces,
			 struct profile *profile);
const char *rejection_meaning(enum rejection rejection); // NULL for none.
