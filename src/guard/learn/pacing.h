// Decides when learning has seen enough. Time passes in slices, and only those with load count.
#pragma once
#include "guard/learn/traces.h"

#define SLICE_NS (NS_PER_S / 4)

enum load_source {
	LOAD_SUPPLIED, // By the user, under `learn`.
	LOAD_LIVE,     // A service's own traffic, under `run` or `attach`.
};

// All that differs between the sources.
struct pacing_settings {
	// A user sends the load, vouches that it is healthy, follows the progress and ends it.
	bool is_attended;
	int64_t idle_step_ns;	   // How often the traces are read while nothing comes.
	int64_t shortest_trace_ns; // Of load, as are the other times.
	int64_t settle_ns;	   // Tracing goes on until so much has shown few new functions,
	uint64_t fewest_units;	   // and the traces hold this many units.
	// But it ends whatever they hold at either of these: see the totals in struct pacing.
	int64_t most_loaded_ns, most_busy_ns;
	// Timing ends at the first if every type has been timed enough, and else at the second.
	uint32_t fewest_timing_slices, most_timing_slices;
};

struct pacing {
	struct pacing_settings settings;
	// The load so far, in whole slices and in steps. Sparse traffic is far less of the second.
	int64_t loaded_ns, busy_ns;
	bool had_load;			       // In the latest slice.
	bool sees_few_workers;		       // Only some of the workers are traced.
	int64_t last_news_ns, next_attempt_ns; // Values of loaded_ns.
	uint32_t timed_slices;
	// The clock and the traces' totals, at the latest step and at the end of the latest slice.
	int64_t stepped_ns;
	uint64_t step_events, requests, early_requests, wakes, spans, functions;
};

// Unless trace_ns is 0, just that much load is traced.
struct pacing pacing_new(enum load_source source, int64_t trace_ns, int64_t now_ns);

// Each time that the traces have been read. Returns how soon to read them again.
int64_t pacing_step(struct pacing *pacing, const struct traces *traces, int64_t now_ns);
// Returns whether the slice had load. Some programs, such as a desktop's, take no requests, and
// their load only wakes them.
bool pacing_end_traced_slice(struct pacing *pacing, const struct traces *traces, int64_t slice_ns,
			     bool counts_wakes);
bool pacing_is_out_of_time(const struct pacing *pacing);
// Whether to analyse the traces now. If so, tracing ends provided that they hold *fewest_units.
bool pacing_take_attempt(struct pacing *pacing, bool is_full, uint64_t *fewest_units);
// For a slice with load. Returns whether timing has seen enough.
bool pacing_end_timed_slice(struct pacing *pacing, bool knows_every_type);
