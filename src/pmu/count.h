// Counts of events, with where they came from, whether measured here or read from a file.
#pragma once
#include "base/vec.h"

enum count_source {
	SOURCE_HARDWARE,
	SOURCE_SOFTWARE,
	SOURCE_SIMULATED,
};

enum count_state {
	COUNT_WHOLE,
	COUNT_SCALED,	   // It shared a counter, and was scaled up to the whole run.
	COUNT_NEVER_RAN,   // It opened, and never got a counter.
	COUNT_UNSUPPORTED, // It did not open, or cannot count here.
};

// What an audit of this machine found of an event.
enum count_trust {
	TRUST_UNAUDITED,
	TRUST_EXACT,
	TRUST_BIASED,
	TRUST_NOISY,
	TRUST_DEAD,
	TRUST_UNSUPPORTED,
};

// A number that is unknown is NAN, never zero.
struct count {
	char *event; // As the user or the file spelled it.
	enum count_source source;
	enum count_state state;
	double value; // In nanoseconds if it is a time. Over several runs, the mean.
	bool is_time;
	bool lacks_kernel;    // It would have covered the kernel too, had that been allowed.
	double running_share; // Of the time for which it was enabled, from 0 to 1.
	uint64_t enabled_ns;  // That time, or 0 if it is not known.
	double deviation;     // The standard deviation over several runs.
	const char *stand_in; // What it really counts, if not quite what its name says. Static.
	enum count_trust trust;
	double corrected; // The value less the overcount that the audit predicts.
	double noise;	  // By how much the audit expects two such counts to differ by chance.
};

// The counts of one run, one interval, or the mean of several runs.
struct count_block {
	char *title; // What was measured, or NULL.
	VEC(struct count) counts;
	unsigned runs;
	double elapsed_s;
	double interval_end_s; // Since the start, if this is an interval.
};

// An empty block of one run, whose times are unknown.
struct count_block count_block_new(void);
void count_block_clear(struct count_block *block);
#define AUTO_BLOCK CLEANUP(count_block_clear)
// Appends a whole count of which nothing else is known. The result is valid until the next.
struct count *count_block_add(struct count_block *block, const char *event,
			      enum count_source source, double value);
// By its exact spelling, or NULL.
const struct count *count_block_find(const struct count_block *block, const char *event);

extern const char *const count_source_names[SOURCE_SIMULATED + 1];
extern const char *const count_trust_names[TRUST_UNSUPPORTED + 1];
const char *count_source_name(enum count_source source);
const char *count_trust_name(enum count_trust trust);
