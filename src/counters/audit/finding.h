// All that an audit found of one event, and the verdict that follows from the numbers.
#pragma once
#include "base/statistics.h"
#include "counters/audit/correction.h"
#include "counters/audit/job.h"
#include "pmu/trust.h"

// Repeated runs of one piece of code.
struct answer {
	struct job job; // Zeroed if the runs were recorded elsewhere.
	double truth;	// NAN if the count does not follow from the code's text.
	struct distribution counts;
};

enum { PLAIN, PRECISE, SAMPLING_MODES };

struct measured_skid {
	double period; // 0 if this mode was not measured.
	unsigned precision;
	double missing_share;
	bool was_throttled;
	struct distribution overshoot; // In events.
	struct distribution distance;  // From the cause to the reported address, in instructions.
};

// How one process's counts are told from those of others on its CPU.
enum filtering {
	FILTER_NOTHING,
	FILTER_AT_INTERRUPT, // A sample's counts all go to the process that it interrupted.
	FILTER_AT_SWITCH,    // Counts are saved and restored, as per-task events do.
};

// One way of collecting, beside a noisy process.
struct collection_way {
	enum filtering filtering;
	bool is_sampled;    // Or else polled.
	double error;	    // As a share of the true count, or NAN if this way is not allowed.
	double mixed_share; // Of the samples used, those that span another process; or NAN.
};

// Copies of one event that outnumber the counters, each scaled up to the whole run.
struct multiplexing {
	const char *workload;
	size_t copies;
	double running_share;
	double mean_error, worst_error; // As shares of the true count, without their signs.
};

struct finding {
	char *event;
	char *machine; // As a file names it, or NULL.
	enum count_source source;
	char *refusal; // Why the event is unsupported.
	VEC(struct answer) answers;
	struct correction corrections[DISTURBANCES];
	struct measured_skid skids[SAMPLING_MODES];
	VEC(struct collection_way) collections;
	VEC(struct multiplexing) multiplexings;
};

typedef VEC(struct finding) finding_vec;

// One of which nothing is known yet. It is valid until the next.
struct finding *findings_add(finding_vec *findings, const char *event, enum count_source source);
void findings_free(finding_vec *findings);
#define AUTO_FINDINGS CLEANUP(findings_free)
// The first that is live and whose event counts this enum audited_quantity, or NULL.
struct finding *findings_live(const finding_vec *findings, int quantity);

double answer_error(const struct answer *answer); // Of the mean.
// The answer that is furthest off for its size, or else that with most counts; NULL if none.
const struct answer *finding_worst_answer(const struct finding *finding);
const struct answer *finding_busiest_answer(const struct finding *finding);
// These two are as in struct event_trust.
double finding_bias(const struct finding *finding);
double finding_spread(const struct finding *finding);
enum count_trust finding_verdict(const struct finding *finding);
bool finding_is_live(const struct finding *finding); // Neither dead nor unsupported.
void finding_add_to_trust(const struct finding *finding, struct trust *trust);

// `steps` are the counts from each sample to the next, and `total` is the count of the whole run.
// Some tools start the counter afresh at each sample; the kernel lets it run on.
struct measured_skid skid_of(const number_vec *steps, double total, double period,
			     bool starts_afresh);
