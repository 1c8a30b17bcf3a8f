// Judges whether M mispredicted returns of one thread came within T instructions.
// A window runs from just after one mispredicted return to the Mth after it, and each such return
// ends one.
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { MAX_WINDOW_MISSES = 64 };

// How the counters are wrong. Zeroed, it corrects nothing, which is the plain rule.
struct return_allowance {
	double per_page_fault, per_interrupt; // Extra instructions counted for each.
	double doubt_per_page_fault;	      // How many more there might be.
	double skid; // The most instructions by which a sample is late, or 0 if that is not known.
};

struct return_rule {
	unsigned misses;       // M, up to MAX_WINDOW_MISSES.
	unsigned instructions; // T
	bool is_plain;	       // It never doubts a count that it has.
	struct return_allowance allowance;
};

// What a thread's counters gained from one sample to the next. What is unknown is NAN.
struct return_interval {
	uint64_t misses; // More than 1 if the sample came late.
	double instructions, page_faults, interrupts;
	bool follows_loss;
};

enum return_verdict { // From best to worst.
	RETURNS_CLEAN,
	RETURNS_UNJUDGED,
	RETURNS_FLAGGED,
	RETURN_VERDICTS,
};

struct return_window {
	enum return_verdict verdict;
	double counted;	     // Instructions, as the counter had them.
	double instructions; // Our estimate of the truth, or NAN.
	double page_faults;
};

// Running totals at one mispredicted return.
struct return_mark {
	double counted, page_faults, doubt;
	double earliest, likely, latest; // In corrected instructions.
	uint64_t gaps;			 // Intervals of which too little is known.
};

// Zeroed, it is a thread that has just started.
struct return_history {
	uint64_t misses;
	struct return_mark now, marks[MAX_WINDOW_MISSES + 1];
};

// Adds each window that ends in the interval to `windows`, by verdict, and returns the worst.
struct return_window return_rule_judge(const struct return_rule *rule,
				       struct return_history *history,
				       const struct return_interval *interval,
				       uint64_t windows[RETURN_VERDICTS]);
const char *return_verdict_name(enum return_verdict verdict);
