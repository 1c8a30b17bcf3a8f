#include "counters/detect/collection.h"

#include "base/notice.h"
#include "base/text.h"
#include "pmu/dead.h"
#include "pmu/event_name.h"
#include "pmu/group.h"
#include "pmu/simulator.h"
#include "pmu/trust_file.h"

#define DEFAULT_PERIOD (UINT64_C(512) << 10)
#define DEFAULT_TIMER_NS (5 * NS_PER_MS)

void collection_clear(struct collection *collection)
{
	origin_clear(&collection->origin);
	free(take(&collection->list));
}

static struct error *add_event(struct collection *collection, const struct trust *trust,
			       const char *event)
{
	struct origin *origin = &collection->origin;
	if (strcasecmp(event, origin->period_event) == 0)
		return NULL;
	text_append(&collection->list, ",", event);
	return origin_add(origin, event, trust_verdict(trust, event), trust_noise(trust, event));
}

static struct error *lay_out(struct collection *collection, enum count_source source,
			     const char *period_event, uint64_t period, const char *events)
{
	collection_clear(collection);
	collection->simulation.is_enabled = source == SOURCE_SIMULATED;
	collection->origin = (struct origin){ .is_source_known = true,
					      .source = source,
					      .period_event = xstrdup(period_event),
					      .period = (double)period };
	collection->list = xstrdup(period_event);
	const struct simulation *simulation = simulation_if_enabled(&collection->simulation);
	AUTO(trust_free) struct trust *trust = trust_load(simulation);
	if (trust_verdict(trust, period_event) == TRUST_DEAD)
		return error_new("the audit found %s dead, so it would give no samples",
				 period_event);
	AUTO_SPELLINGS spelling_vec spellings = { 0 };
	struct error *err = spelling_split(events, &spellings);
	for (size_t i = 0; !err && i < spellings.count; i++)
		err = add_event(collection, trust, spellings.items[i].text);
	if (!err && !collection->origin.events.count)
		return error_new("an event is needed besides %s, which only sets the period",
				 period_event);
	return err;
}

static struct error *check_hardware(struct collection *collection)
{
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	struct error *err = events_parse(collection->list, &events);
	if (!err)
		err = group_open(events.items, events.count, THIS_THREAD, &group);
	if (err)
		return err;
	if (events.count != collection->origin.events.count + 1)
		return error_new("name each event by itself, without wildcards");
	for (size_t i = 0; i < events.count; i++)
		if (!group_has(group, i) || event_is_dead(&events.items[i]))
			return error_new("this machine cannot count %s", events.items[i].name);
	for (size_t i = 1; i < events.count; i++)
		collection->stand_ins[i - 1] = events.items[i].stand_in;
	return NULL;
}

static bool has_simulator(void)
{
	AUTO_STRINGS string_vec command = { 0 };
	return !error_discard(simulator_prepare(&(struct wire_settings){ 0 }, -1,
						(char *[]){ "true", NULL }, &command));
}

static bool is_simulated(const char *event)
{
	enum simulated_event found;
	return simulated_event_find(event, &found);
}

static bool is_software(const char *event)
{
	return event_name_source(event) == SOURCE_SOFTWARE;
}

static bool are_all(const char *list, bool (*test)(const char *event))
{
	AUTO_SPELLINGS spelling_vec spellings = { 0 };
	bool all = !error_discard(spelling_split(list, &spellings));
	VEC_EACH(spelling, &spellings)
		all &= test(spelling->text);
	return all;
}

// A period without its event is one of instructions.
static bool names_only_software(const struct collection_options *wanted)
{
	if (wanted->events && !are_all(wanted->events, is_software))
		return false;
	if (wanted->period_event)
		return is_software(wanted->period_event);
	return wanted->events && !wanted->period;
}

static struct error *use_timer(const struct collection_options *wanted, struct collection *out)
{
	if (wanted->events && !are_all(wanted->events, is_software))
		return error_new("not all of %s are software events", wanted->events);
	return lay_out(out, SOURCE_SOFTWARE, wanted->period_event ?: "task-clock",
		       wanted->period ?: DEFAULT_TIMER_NS, wanted->events ?: TIMER_EVENTS);
}

struct error *collection_choose(const struct collection_options *wanted, struct collection *out)
{
	const char *events = wanted->events ?: CONTROL_FLOW_EVENTS;
	const char *period_event = wanted->period_event ?: "instructions";
	uint64_t period = wanted->period ?: DEFAULT_PERIOD;
	out->simulation = wanted->simulation;
	if (wanted->simulation.is_enabled)
		return lay_out(out, SOURCE_SIMULATED, period_event, period, events);
	if (wanted->wants_software || names_only_software(wanted))
		return use_timer(wanted, out);
	struct error *err =
		lay_out(out, SOURCE_HARDWARE, period_event, period, events) ?: check_hardware(out);
	if (!err)
		return NULL;
	bool can_simulate =
		are_all(events, is_simulated) && is_simulated(period_event) && has_simulator();
	if (!can_simulate && (wanted->events || wanted->period))
		return error_hint(
			err,
			"'perfguard stat --list' names this machine's events, and with --simulate, the simulated PMU's.");
	notice("%s, so %s", err->message,
	       can_simulate ? "the simulated PMU stands in; it is many times slower"
			    : "software events on a timer stand in");
	error_free(err);
	return can_simulate ? lay_out(out, SOURCE_SIMULATED, period_event, period, events)
			    : use_timer(wanted, out);
}

struct error *collection_repeat(const struct origin *origin, const struct simulation *simulation,
				struct collection *out)
{
	if (!origin->period_event)
		return error_hint(
			error_new(
				"it has another source: it was trained on perf's intervals or a table, not on samples of each thread"),
			"Train on files of 'perfguard detect collect', or apply this model with 'detect score'.");
	if (simulation->is_enabled && origin->source != SOURCE_SIMULATED)
		return error_new("it has another source: its counts are %s, not simulated",
				 count_source_name(origin->source));
	AUTO_FREE char *events = xstrdup(origin->period_event);
	VEC_EACH(event, &origin->events)
		text_append(&events, ",", *event);
	out->simulation = *simulation;
	struct error *err = lay_out(out, origin->source, origin->period_event,
				    (uint64_t)origin->period, events);
	if (!err && out->origin.events.count != origin->events.count)
		return error_new("its events are not ones that can be sampled");
	if (!err && origin->source == SOURCE_HARDWARE)
		err = check_hardware(out);
	return err;
}

void collection_announce(const struct collection *collection)
{
	const struct origin *origin = &collection->origin;
	notice("sampling %s each %s %s (%s)", collection->list + strlen(origin->period_event) + 1,
	       COUNT((uint64_t)origin->period), origin->period_event,
	       count_source_name(origin->source));
	for (size_t i = 0; i < origin->events.count; i++)
		if (collection->stand_ins[i])
			notice("for %s, this CPU counts %s", origin->events.items[i],
			       collection->stand_ins[i]);
}

struct meter_request collection_request(const struct collection *collection, char **command,
					struct sample_sink sink)
{
	return (struct meter_request){
		.events = collection->list,
		.command = command,
		.sampling = { .period = (uint64_t)collection->origin.period,
			      .wants_counts = true,
			      .sink = sink },
		.simulation = simulation_if_enabled(&collection->simulation),
	};
}
