// What a series of counts measures, and how it was taken. Only those of one origin compare.
#pragma once
#include "base/json.h"
#include "pmu/trust.h"

enum { MOST_EVENTS = 64 };

struct origin {
	string_vec events;
	enum count_trust trust[MOST_EVENTS];
	struct noise noise[MOST_EVENTS]; // As audited on the machine that counted.
	bool is_source_known;
	enum count_source source; // Hardware, unless it is known.
	char *period_event;	  // That of which each `period` gave a sample, or NULL for a timer.
	double period;		  // For a timer, in seconds; or NAN.
};

// NULL if the files do not say.
static inline const char *origin_source_name(const struct origin *origin)
{
	return origin->is_source_known ? count_source_name(origin->source) : NULL;
}

void origin_clear(struct origin *origin);
struct origin origin_without_events(const struct origin *origin); // The caller's to clear.
int origin_find(const struct origin *origin, const char *event);  // Its index, or -1.
MUST_CHECK struct error *origin_add(struct origin *origin, const char *event,
				    enum count_trust trust, struct noise noise);
// Fails unless the source and the period agree, and says which does not.
MUST_CHECK struct error *origin_check(const struct origin *wanted, const struct origin *given);
json_t *origin_json(const struct origin *origin);
// *out is the caller's to clear even on failure.
MUST_CHECK struct error *origin_from_json(const json_t *object, struct origin *out);
// A sample that came late, or after lost ones, spans more than a period. This gives its count for
// exactly one, where `span` is what it counted of the period's event.
double origin_scale_to_period(const struct origin *origin, double count, double span);
void origin_warn_of_untrusted(const struct origin *origin); // Of events that are noisy or dead.
