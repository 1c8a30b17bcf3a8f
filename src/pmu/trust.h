// What an audit found of a machine's events, for marking ordinary results.
// Every function takes NULL for "never audited", and then changes and claims nothing.
#pragma once
#include "base/error.h"
#include "pmu/event_name.h"

struct simulation;

// What can add counts that the program did not cause.
enum disturbance {
	BY_PAGE_FAULT,
	BY_INTERRUPT,
	BY_SYSTEM_CALL,
	DISTURBANCES,
};

// By how much two counts of an event may differ by chance. A zeroed one allows nothing.
struct noise {
	double share; // Of the count.
	double least;
};

// A number that was not measured is NAN.
struct event_trust {
	char *event;
	enum count_source source;
	enum count_trust verdict;
	double bias;	  // The worst mean error, as a share of the true count.
	double spread;	  // The standard deviation over repeated runs, as a share of the count.
	double deviation; // The same in counts, for a run of about a millisecond.
	double overcount[DISTURBANCES]; // For each one. It is 0 unless the correction helped.
	// How many events late a plain sample comes: usually, and at worst.
	double skid, most_skid;
	double missing_share; // Of the samples that were due.
};

struct trust {
	VEC(struct event_trust) events;
	char *disturbance_events[DISTURBANCES]; // What counts each of them here, or NULL.
};

void trust_free(struct trust *trust);
DEFINE_AUTO(struct trust *, trust_free)

// By any common spelling, with or without modifiers. NULL if the audit left it out.
const struct event_trust *trust_find(const struct trust *trust, const char *event);
enum count_trust trust_verdict(const struct trust *trust, const char *event);
struct noise trust_noise(const struct trust *trust, const char *event);

// Sets each count's `trust` and `noise`; and `corrected`, if the block counts what disturbs it.
void trust_mark(const struct trust *trust, struct count_block *block);
// The event to count as well, so that trust_mark can correct for this cause; or NULL for none.
const char *trust_correcting_event(const struct trust *trust, enum disturbance cause);

// An entry of which nothing is known, in place of any that the event had.
struct event_trust *trust_add(struct trust *trust, const char *event, enum count_source source);
double noise_at(struct noise noise, double count);
const char *disturbance_name(enum disturbance cause); // "page_fault", as JSON keys have it.
