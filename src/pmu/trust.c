#include "pmu/trust.h"

#include "pmu/simulation.h"

#include <math.h>

// Two runs differ by less than this many standard deviations 99 times in 100: 2.58 * sqrt(2).
#define NOISE_DEVIATIONS 3.64

void trust_free(struct trust *trust)
{
	if (!trust)
		return;
	VEC_EACH(entry, &trust->events)
		free(entry->event);
	vec_free(&trust->events);
	for (int cause = 0; cause < DISTURBANCES; cause++)
		free(trust->disturbance_events[cause]);
	free(trust);
}

const struct event_trust *trust_find(const struct trust *trust, const char *event)
{
	if (!trust)
		return NULL;
	enum simulated_event simulated;
	const char *if_simulated =
		simulated_event_find(event, &simulated) ? simulated_event_name(simulated) : event;
	VEC_EACH(entry, &trust->events)
		if (event_name_is_same(entry->event, event) ||
		    (entry->source == SOURCE_SIMULATED &&
		     event_name_is_same(entry->event, if_simulated)))
			return entry;
	return NULL;
}

struct event_trust *trust_add(struct trust *trust, const char *event, enum count_source source)
{
	struct event_trust *entry = (struct event_trust *)trust_find(trust, event);
	if (!entry)
		entry = vec_extend(&trust->events, 1);
	AUTO_FREE char *old_name = entry->event;
	*entry = (struct event_trust){ .event = xstrdup(event),
				       .source = source,
				       .bias = NAN,
				       .spread = NAN,
				       .deviation = NAN,
				       .skid = NAN,
				       .most_skid = NAN,
				       .missing_share = NAN };
	return entry;
}

enum count_trust trust_verdict(const struct trust *trust, const char *event)
{
	const struct event_trust *entry = trust_find(trust, event);
	return entry ? entry->verdict : TRUST_UNAUDITED;
}

struct noise trust_noise(const struct trust *trust, const char *event)
{
	const struct event_trust *entry = trust_find(trust, event);
	if (!entry)
		return (struct noise){ 0 };
	return (struct noise){ NOISE_DEVIATIONS * fmax(entry->spread, 0),
			       NOISE_DEVIATIONS * fmax(entry->deviation, 0) };
}

double noise_at(struct noise noise, double count)
{
	return fmax(noise.share * count, noise.least);
}

const char *trust_correcting_event(const struct trust *trust, enum disturbance cause)
{
	if (!trust)
		return NULL;
	VEC_EACH(entry, &trust->events)
		if (entry->overcount[cause] != 0)
			return trust->disturbance_events[cause];
	return NULL;
}

static double disturbances_in(const struct trust *trust, const struct count_block *block,
			      enum disturbance cause)
{
	const char *event = trust->disturbance_events[cause];
	VEC_EACH(count, &block->counts)
		if (event && event_name_is_same(count->event, event))
			return count->value;
	return NAN;
}

static double corrected(const struct trust *trust, const struct count_block *block,
			const struct event_trust *entry, double value)
{
	double extra = 0;
	bool is_known = false;
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		double times = entry->overcount[cause] ? disturbances_in(trust, block, cause) : NAN;
		if (!isnan(times)) {
			extra += entry->overcount[cause] * times;
			is_known = true;
		}
	}
	return is_known && !isnan(value) ? fmax(round(value - extra), 0) : NAN;
}

// An audit measures user mode only. It may also have run with fewer privileges, so a verdict of
// dead or unsupported does not apply to an event that has just counted.
static bool applies(const struct event_trust *entry, const struct count *count)
{
	if ((entry->source == SOURCE_SIMULATED) != (count->source == SOURCE_SIMULATED))
		return false;
	if (entry->verdict == TRUST_UNSUPPORTED)
		return isnan(count->value);
	if (entry->verdict == TRUST_DEAD)
		return !(count->value > 0);
	return !isnan(count->value) && event_name_of(count->event).privilege != PRIVILEGE_KERNEL;
}

void trust_mark(const struct trust *trust, struct count_block *block)
{
	VEC_EACH(count, &block->counts) {
		const struct event_trust *entry = trust_find(trust, count->event);
		if (!entry || !applies(entry, count))
			continue;
		count->trust = entry->verdict;
		count->corrected = corrected(trust, block, entry, count->value);
		if (count->value > 0 && !(isnan(entry->spread) && isnan(entry->deviation)))
			count->noise = noise_at(trust_noise(trust, count->event), count->value);
	}
}

const char *disturbance_name(enum disturbance cause)
{
	static const char *const names[DISTURBANCES] = { [BY_PAGE_FAULT] = "page_fault",
							 [BY_INTERRUPT] = "interrupt",
							 [BY_SYSTEM_CALL] = "system_call" };
	return names[cause];
}
