#include "audit/trust.h"

#include "counters/simulation.h"

#include <math.h>
#include <strings.h>

// Two runs differ by less than this many standard deviations 99 times in 100: 2.58 * sqrt(2).
#define NOISE_DEVIATIONS 3.64

struct name {
	const char *start;
	size_t length;
	const char *modifiers;
};

static bool name_is(struct name name, const char *text)
{
	return strlen(text) == name.length && strncasecmp(name.start, text, name.length) == 0;
}

static bool are_modifiers(const char *text)
{
	return text[strspn(text, "ukhpPGHIDSWe")] == '\0';
}

// "cpu/branch-instructions/u" and "branches:u" both give "branches".
static struct name name_of(const char *event)
{
	static const char *const aliases[][2] = {
		{ "branch-instructions", "branches" }, { "cpu-cycles", "cycles" },
		{ "faults", "page-faults" },	       { "cs", "context-switches" },
		{ "migrations", "cpu-migrations" },
	};
	struct name name = { event, strlen(event), "" };
	const char *end = strrchr(event, '/') ?: strrchr(event, ':');
	if (end && are_modifiers(end + 1))
		name = (struct name){ event, end - event, end + 1 };
	if (name.length > 4 && strncmp(event, "cpu/", 4) == 0)
		name = (struct name){ event + 4, name.length - 4, name.modifiers };
	for (size_t i = 0; i < LENGTH(aliases); i++)
		if (name_is(name, aliases[i][0]))
			return (struct name){ aliases[i][1], strlen(aliases[i][1]),
					      name.modifiers };
	return name;
}

bool trust_is_same_event(const char *a, const char *b)
{
	struct name first = name_of(a), second = name_of(b);
	return first.length == second.length &&
	       strncasecmp(first.start, second.start, first.length) == 0;
}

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
		if (trust_is_same_event(entry->event, event) ||
		    (entry->source == SOURCE_SIMULATED &&
		     trust_is_same_event(entry->event, if_simulated)))
			return entry;
	return NULL;
}

struct event_trust *trust_add(struct trust *trust, const char *event, enum count_source source)
{
	struct event_trust *entry =
		(struct event_trust *)trust_find(trust, event) ?: vec_extend(&trust->events, 1);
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

double trust_overcount(const struct trust *trust, const char *event, enum disturbance cause)
{
	const struct event_trust *entry = trust_find(trust, event);
	return entry ? entry->overcount[cause] : 0;
}

double trust_skid(const struct trust *trust, const char *event)
{
	const struct event_trust *entry = trust_find(trust, event);
	return entry && !isnan(entry->most_skid) ? entry->most_skid : 0;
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
		if (event && trust_is_same_event(count->event, event))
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

// An audit speaks of user mode. And privileges change what opens and counts, so a count that
// plainly works outranks a verdict that it cannot.
static bool applies(const struct event_trust *entry, const struct count *count)
{
	const char *modifiers = name_of(count->event).modifiers;
	if ((entry->source == SOURCE_SIMULATED) != (count->source == SOURCE_SIMULATED))
		return false;
	if (entry->verdict == TRUST_UNSUPPORTED)
		return isnan(count->value);
	if (entry->verdict == TRUST_DEAD)
		return !(count->value > 0);
	return !isnan(count->value) && (!strpbrk(modifiers, "kh") || strchr(modifiers, 'u'));
}

void trust_mark(const struct trust *trust, struct count_block *block)
{
	VEC_EACH(count, &block->counts) {
		const struct event_trust *entry = trust_find(trust, count->event);
		if (!entry || !applies(entry, count))
			continue;
		count->trust = entry->verdict;
		count->corrected = corrected(trust, block, entry, count->value);
		if (count->value > 0)
			count->noise = NOISE_DEVIATIONS *
				       fmax(entry->spread * count->value, entry->deviation);
	}
}

const char *disturbance_name(enum disturbance cause)
{
	return (const char *[]){ "page_fault", "interrupt", "system_call" }[cause];
}
