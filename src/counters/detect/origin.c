#include "counters/detect/origin.h"

#include "base/notice.h"
#include "base/text.h"

#include <math.h>

#define TIMER_TOLERANCE 0.1 // perf's intervals run a little long.

void origin_clear(struct origin *origin)
{
	strings_free(&origin->events);
	free(origin->period_event);
	*origin = (struct origin){ .period = NAN };
}

struct origin origin_without_events(const struct origin *origin)
{
	return (struct origin){ .is_source_known = origin->is_source_known,
				.source = origin->source,
				.period_event = xstrdup(origin->period_event),
				.period = origin->period };
}

int origin_find(const struct origin *origin, const char *event)
{
	for (size_t i = 0; i < origin->events.count; i++)
		if (strcasecmp(origin->events.items[i], event) == 0)
			return (int)i;
	return -1;
}

struct error *origin_add(struct origin *origin, const char *event, enum count_trust trust,
			 struct noise noise)
{
	AUTO_FREE char *name = text_printable(event);
	if (origin_find(origin, name) >= 0)
		return error_new("the event %s is there twice", name);
	if (origin->events.count == MOST_EVENTS)
		return error_new("there are more than %d events", MOST_EVENTS);
	origin->trust[origin->events.count] = trust;
	origin->noise[origin->events.count] = noise;
	vec_push(&origin->events, take(&name));
	return NULL;
}

static char *describe_period(const struct origin *origin)
{
	if (origin->period_event)
		return xasprintf("each %s %s", COUNT((uint64_t)origin->period),
				 origin->period_event);
	return isnan(origin->period) ? xstrdup("at a period that is not stated")
				     : xasprintf("each %s", DURATION(origin->period * NS_PER_S));
}

// A table need not state its period, and then it matches any timer.
static bool has_same_period(const struct origin *a, const struct origin *b)
{
	if (a->period_event && b->period_event)
		return strcasecmp(a->period_event, b->period_event) == 0 && a->period == b->period;
	return !a->period_event && !b->period_event &&
	       !(fabs(a->period - b->period) > TIMER_TOLERANCE * a->period);
}

struct error *origin_check(const struct origin *wanted, const struct origin *given)
{
	if (wanted->is_source_known && given->is_source_known && wanted->source != given->source)
		return error_new("it has another source: its counts are %s, not %s",
				 count_source_name(given->source),
				 count_source_name(wanted->source));
	if (has_same_period(wanted, given))
		return NULL;
	AUTO_FREE char *theirs = describe_period(given), *ours = describe_period(wanted);
	bool is_same_kind = !wanted->period_event == !given->period_event;
	return error_new("it has another %s: it was sampled %s, not %s",
			 is_same_kind ? "period" : "source and period", theirs, ours);
}

json_t *origin_json(const struct origin *origin)
{
	json_t *events = json_array();
	for (size_t i = 0; i < origin->events.count; i++) {
		json_t *event = json_pack("{ss ss}", "name", origin->events.items[i], "trust",
					  count_trust_name(origin->trust[i]));
		struct noise noise = origin->noise[i];
		if (noise.share > 0 || noise.least > 0)
			json_object_set_new(
				event, "noise",
				json_pack("{sf sf}", "share", noise.share, "least", noise.least));
		json_array_append_new(events, event);
	}
	return json_pack("{ss? so so so}", "source", origin_source_name(origin), "period_event",
			 json_text(origin->period_event), "period",
			 json_number_or_null(origin->period), "events", events);
}

static struct error *add_from_json(struct origin *origin, const json_t *event)
{
	const char *name = json_string_value(json_object_get(event, "name"));
	const char *trust_name = json_string_value(json_object_get(event, "trust"));
	int trust = TEXT_INDEX(trust_name ?: "", count_trust_names);
	const json_t *margins = json_object_get(event, "noise");
	struct noise noise = { fmax(json_number_value(json_object_get(margins, "share")), 0),
			       fmax(json_number_value(json_object_get(margins, "least")), 0) };
	if (name && trust >= 0)
		return origin_add(origin, name, trust, noise);
	return error_new("an event lacks its name or its trust");
}

struct error *origin_from_json(const json_t *object, struct origin *out)
{
	const json_t *events = json_object_get(object, "events");
	const char *source = json_string_value(json_object_get(object, "source"));
	int known_source = TEXT_INDEX(source ?: "", count_source_names);
	*out = (struct origin){
		.is_source_known = known_source >= 0,
		.source = MAX(known_source, 0),
		.period_event = xstrdup(json_string_value(json_object_get(object, "period_event"))),
		.period = json_number_at(object, "period"),
	};
	if (!json_array_size(events) || (source && !out->is_source_known))
		return error_new("its events or their source are not given");
	if (out->period_event && !(out->period >= 1 && out->period < 1e18 && source))
		return error_new("its period is impossible");
	struct error *err = NULL;
	for (size_t i = 0; !err && i < json_array_size(events); i++)
		err = add_from_json(out, json_array_get(events, i));
	return err;
}

double origin_scale_to_period(const struct origin *origin, double count, double span)
{
	return span > 0 ? count * origin->period / span : NAN;
}

void origin_warn_of_untrusted(const struct origin *origin)
{
	for (size_t i = 0; i < origin->events.count; i++)
		if (origin->trust[i] == TRUST_NOISY || origin->trust[i] == TRUST_DEAD)
			notice("the audit found %s %s; do not rely on what rests on it",
			       origin->events.items[i], count_trust_name(origin->trust[i]));
}
