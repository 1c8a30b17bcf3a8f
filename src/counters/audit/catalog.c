#include "counters/audit/catalog.h"

#include "pmu/event.h"
#include "pmu/event_name.h"
#include "pmu/quantity.h"
#include "pmu/simulation.h"

enum availability {
	GENERIC, // Every CPU is asked for it.
	VENDOR,	 // Only some CPUs have a code for it.
	SOFTWARE,
	SIMULATED,
};

static const struct catalog_entry {
	const char *event;
	enum availability availability;
	int quantity;
} entries[] = {
	{ "instructions", GENERIC, KERNEL_INSTRUCTIONS },
	{ "cycles", GENERIC, QUANTITY_CYCLES },
	{ "branches", GENERIC, KERNEL_BRANCHES },
	{ "branch-misses", GENERIC, QUANTITY_OTHER },
	{ "L1-dcache-loads", GENERIC, KERNEL_LOADS },
	{ "L1-dcache-stores", GENERIC, KERNEL_STORES },
	{ "L1-dcache-load-misses", GENERIC, QUANTITY_OTHER },
	{ "LLC-loads", GENERIC, QUANTITY_OTHER },
	{ "LLC-load-misses", GENERIC, QUANTITY_OTHER },
	{ "cache-references", GENERIC, QUANTITY_OTHER },
	{ "cache-misses", GENERIC, QUANTITY_OTHER },
	{ "dTLB-load-misses", GENERIC, QUANTITY_OTHER },

	{ "loads", VENDOR, KERNEL_LOADS },
	{ "stores", VENDOR, KERNEL_STORES },
	{ "conditional-branches", VENDOR, KERNEL_CONDITIONAL_BRANCHES },
	{ "indirect-calls", VENDOR, KERNEL_INDIRECT_CALLS },
	{ "returns", VENDOR, KERNEL_RETURNS },
	{ "return-misses", VENDOR, QUANTITY_OTHER },
	{ "interrupts", VENDOR, QUANTITY_INTERRUPTS },

	{ "page-faults", SOFTWARE, QUANTITY_PAGE_FAULTS },
	{ "minor-faults", SOFTWARE, QUANTITY_PAGE_FAULTS },
	{ "context-switches", SOFTWARE, QUANTITY_SWITCHES },
	{ "cpu-migrations", SOFTWARE, QUANTITY_MIGRATIONS },
	{ "task-clock", SOFTWARE, QUANTITY_TIME },
	{ "cpu-clock", SOFTWARE, QUANTITY_TIME },

	{ "calls", SIMULATED, KERNEL_CALLS },
	{ "syscalls", SIMULATED, KERNEL_SYSTEM_CALLS },
};

static const struct catalog_entry *entry_of(const char *event)
{
	for (size_t i = 0; i < LENGTH(entries); i++)
		if (event_name_is_same(entries[i].event, event))
			return &entries[i];
	return NULL;
}

int catalog_quantity(const char *event)
{
	const struct catalog_entry *entry = entry_of(event);
	return entry ? entry->quantity : QUANTITY_OTHER;
}

static void add_once(string_vec *events, const char *event)
{
	VEC_EACH(earlier, events)
		if (event_name_is_same(*earlier, event))
			return;
	vec_push(events, xstrdup(event));
}

static struct error *add_simulated(const char *spelling, string_vec *events)
{
	enum simulated_event event;
	if (!simulated_event_find(spelling, &event))
		return error_hint(error_new("the simulated PMU has no event '%s'", spelling),
				  "'perfguard audit --simulate' lists them all.");
	add_once(events, simulated_event_name(event));
	return NULL;
}

static struct error *add_spelled(const char *spelling, string_vec *events)
{
	AUTO_EVENTS event_vec parsed = { 0 };
	struct error *err = events_parse(spelling, &parsed);
	// A wildcard gives way to its matches. But a name from name= could not be parsed again.
	VEC_EACH(event, &parsed)
		add_once(events, strstr(spelling, "name=") ? spelling : event->name);
	return err;
}

static bool is_usual(const struct catalog_entry *entry)
{
	if (entry->availability == VENDOR)
		return quantity_here(entry->event).exists;
	return entry->availability != SIMULATED;
}

static void add_usual(bool is_simulated, string_vec *events)
{
	if (is_simulated) {
		for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++)
			add_once(events, simulated_event_name(event));
		return;
	}
	for (size_t i = 0; i < LENGTH(entries); i++)
		if (is_usual(&entries[i]))
			add_once(events, entries[i].event);
}

struct error *catalog_choose(const char *list, bool is_simulated, string_vec *events)
{
	if (!list) {
		add_usual(is_simulated, events);
		return NULL;
	}
	AUTO_SPELLINGS spelling_vec spellings = { 0 };
	struct error *err = spelling_split(list, &spellings);
	for (size_t i = 0; !err && i < spellings.count; i++) {
		const char *spelling = spellings.items[i].text;
		err = is_simulated ? add_simulated(spelling, events)
				   : add_spelled(spelling, events);
	}
	return err;
}
