// A unit that has passed the lowest threshold that could apply to it. It is inspected from then on,
// but becomes an incident only past the threshold of the type that it elects.
#pragma once
#include "guard/inspect/inspection.h"
#include "guard/watch/alert.h"
#include "guard/watch/budget.h"
#include "guard/watch/kind.h"
#include "guard/watch/recorder.h"
#include "guard/watch/warm_up.h"

// A unit that ends in exit, unasked, is taken for the shut-down unless it had hung for this long.
#define LONGEST_SHUT_DOWN_NS (3 * NS_PER_S)

// A thread's scheduler statistics, read now and then so that there are some from before a unit.
struct baseline {
	int64_t at_ns; // 0 if there is none.
	struct proc_schedule schedule;
};

// A time during which the watchdog should have run, and did not.
struct late_wake {
	int64_t from_ns, to_ns;
};

// What all pending incidents share.
struct pending_context {
	struct inspector inspector;
	struct recorder *recorder;
	struct budget budget;
	uint64_t last_serial;
	uint64_t unstored; // Overruns that came too fast to become incidents.
	struct alert alert;
	struct warm_up warm_up;
	struct late_wake late_wakes[8];
};

struct pending_incident {
	struct pending_context *context;
	struct inspection inspection;
	struct baseline baseline;
	struct votes votes;
	struct unit_kind kind;
	int64_t time_ns; // When it started, on the wall clock.
	uint64_t serial; // 0 until the recorder has heard of it.
	int64_t next_report_ns;
	unsigned looks_granted; // Left of those that it may have whatever the budget.
	bool is_reported;
};

struct pending_incident *pending_new(struct pending_context *context, const struct unit *unit,
				     const struct baseline *baseline);
// Inspects it, and reports it as it stands, if either is due. False if its thread has gone.
bool pending_follow(struct pending_incident *pending, int64_t now_ns, int64_t *wake_ns);
int64_t pending_threshold_ns(const struct pending_incident *pending);
bool pending_is_usual(const struct pending_incident *pending, int64_t elapsed_ns); // For its kind.

// Both free it. The first reports it, provided that it passed the threshold of the type that it
// elected. The second takes back whatever was reported of it.
void pending_confirm(struct pending_incident *pending, int64_t elapsed_ns, bool finished);
void pending_dismiss(struct pending_incident *pending);
// How much of that time the watchdog slept for longer than it had asked.
int64_t pending_overslept_ns(const struct pending_context *context, int64_t start_ns,
			     int64_t elapsed_ns);
