#include "counters/simulation.h"

#include "base/numeral.h"
#include "counters/simulator_wire.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/prctl.h>

enum { MAX_NAMES = 3, MAX_PLANTED = 1000000000 };

static const char *const event_names[SIM_EVENT_COUNT][MAX_NAMES] = {
	[SIM_INSTRUCTIONS] = { "instructions" },
	[SIM_LOADS] = { "loads", "L1-dcache-loads", "dTLB-loads" },
	[SIM_STORES] = { "stores", "L1-dcache-stores", "dTLB-stores" },
	[SIM_BRANCHES] = { "branches", "branch-instructions", "branch-loads" },
	[SIM_CONDITIONAL_BRANCHES] = { "conditional-branches" },
	[SIM_CALLS] = { "calls" },
	[SIM_INDIRECT_CALLS] = { "indirect-calls" },
	[SIM_RETURNS] = { "returns" },
	[SIM_SYSCALLS] = { "syscalls" },
	[SIM_BRANCH_MISSES] = { "branch-misses", "branch-load-misses" },
	[SIM_RETURN_MISSES] = { "return-misses" },
	[SIM_L1_LOAD_MISSES] = { "L1-dcache-load-misses" },
	[SIM_L1_STORE_MISSES] = { "L1-dcache-store-misses" },
	[SIM_L2_MISSES] = { "l2-misses", "cache-references" },
	[SIM_LLC_LOADS] = { "LLC-loads" },
	[SIM_LLC_LOAD_MISSES] = { "LLC-load-misses" },
	[SIM_LLC_MISSES] = { "cache-misses" },
	[SIM_TLB_LOAD_MISSES] = { "dTLB-load-misses" },
	[SIM_TLB_STORE_MISSES] = { "dTLB-store-misses" },
	[SIM_PAGE_FAULTS] = { "page-faults", "faults", "minor-faults" },
	[SIM_INTERRUPTS] = { "interrupts" },
};

const char *simulated_event_name(enum simulated_event event)
{
	return event_names[event][0];
}

bool simulated_event_find(const char *name, enum simulated_event *out)
{
	size_t length = strcspn(name, ":");
	for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++) {
		for (size_t i = 0; i < MAX_NAMES && event_names[event][i]; i++) {
			const char *known = event_names[event][i];
			if (strlen(known) == length && strncasecmp(known, name, length) == 0) {
				*out = event;
				return true;
			}
		}
	}
	return false;
}

const struct simulation *simulation_if_enabled(const struct simulation *simulation)
{
	return simulation->is_enabled ? simulation : NULL;
}

static bool misbehaves(const struct simulation *simulation)
{
	static const struct misbehaviour none;
	return memcmp(&simulation->planted, &none, sizeof(none)) != 0;
}

bool simulation_read_own(uint64_t counts[SIM_EVENT_COUNT])
{
	counts[SIM_INSTRUCTIONS] = UINT64_MAX;
	prctl(WIRE_READ_OWN_COUNTS, counts, 0, 0, 0);
	return counts[SIM_INSTRUCTIONS] != UINT64_MAX;
}

enum {
	OPTION_SIMULATE = 0x5100,
	OPTION_SKID,
	OPTION_FAULT_EXTRA,
	OPTION_INTERRUPT_EXTRA,
	OPTION_INTERRUPT_PERIOD,
	OPTION_NOISE,
	OPTION_DEAD,
	OPTION_SEED,
};

static const struct argp_option options[] = {
	{ "simulate", OPTION_SIMULATE, 0, 0,
	  "Use the simulated PMU, which needs no hardware and is many times slower" },
	{ 0, 0, 0, 0, "To make the simulated PMU misbehave (EVENT is instructions by default):" },
	{ "sim-skid", OPTION_SKID, "N[-M]", 0, "Deliver samples N (to M) instructions late" },
	{ "sim-fault-extra", OPTION_FAULT_EXTRA, "[EVENT=]N", 0, "Add N for each page fault" },
	{ "sim-interrupt-extra", OPTION_INTERRUPT_EXTRA, "[EVENT=]N", 0,
	  "Add N for each interrupt" },
	{ "sim-interrupt-period", OPTION_INTERRUPT_PERIOD, "N", 0,
	  "Interrupt each N instructions (default: 1000000)" },
	{ "sim-noise", OPTION_NOISE, "[EVENT=]N", 0,
	  "Add up to N at random, as a thread starts and at each interrupt" },
	{ "sim-dead", OPTION_DEAD, "EVENT", 0, "Count nothing of this event" },
	{ "sim-seed", OPTION_SEED, "N", 0, "Seed the noise and the skid" },
	{ 0 },
};

static const char *option_name(int key)
{
	const struct argp_option *option = options;
	while (option->key != key)
		option++;
	return option->name;
}

static uint32_t parse_number(struct argp_state *state, int key, const char *text)
{
	double number = 0;
	bool is_whole = numeral_parse(text, '.', &number) && number == floor(number);
	if (!is_whole || number < 0 || number > MAX_PLANTED)
		argp_error(state, "--%s takes a whole number from 0 to %d, not '%s'",
			   option_name(key), MAX_PLANTED, text);
	return (uint32_t)number;
}

static struct miscount *parse_event(struct argp_state *state, const char *name)
{
	struct simulation *simulation = state->input;
	enum simulated_event event = SIM_INSTRUCTIONS;
	if (!simulated_event_find(name, &event))
		argp_error(state, "the simulated PMU has no event '%s'", name);
	return &simulation->planted.events[event];
}

static void parse_miscount(struct argp_state *state, int key, const char *text)
{
	const char *equals = strchr(text, '=');
	AUTO_FREE char *name =
		equals ? xasprintf("%.*s", (int)(equals - text), text) : xstrdup("instructions");
	struct miscount *miscount = parse_event(state, name);
	uint32_t amount = parse_number(state, key, equals ? equals + 1 : text);
	if (key == OPTION_FAULT_EXTRA)
		miscount->per_page_fault = amount;
	else if (key == OPTION_INTERRUPT_EXTRA)
		miscount->per_interrupt = amount;
	else
		miscount->noise = amount;
}

static void parse_skid(struct argp_state *state, const char *text, struct misbehaviour *planted)
{
	const char *dash = *text ? strchr(text + 1, '-') : NULL;
	AUTO_FREE char *least = dash ? xasprintf("%.*s", (int)(dash - text), text) : xstrdup(text);
	planted->skid_min = parse_number(state, OPTION_SKID, least);
	planted->skid_max = dash ? parse_number(state, OPTION_SKID, dash + 1) : planted->skid_min;
	if (planted->skid_max < planted->skid_min)
		argp_error(state, "--sim-skid takes the smaller number first, as in 10-30");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct simulation *simulation = state->input;
	switch (key) {
	case OPTION_SIMULATE:
		simulation->is_enabled = true;
		return 0;
	case OPTION_SKID:
		parse_skid(state, value, &simulation->planted);
		return 0;
	case OPTION_FAULT_EXTRA:
	case OPTION_INTERRUPT_EXTRA:
	case OPTION_NOISE:
		parse_miscount(state, key, value);
		return 0;
	case OPTION_INTERRUPT_PERIOD:
		simulation->interrupt_period = parse_number(state, key, value);
		if (simulation->interrupt_period == 0)
			argp_error(state, "--sim-interrupt-period must be at least 1");
		return 0;
	case OPTION_DEAD:
		parse_event(state, value)->is_dead = true;
		return 0;
	case OPTION_SEED:
		simulation->seed = parse_number(state, key, value);
		return 0;
	case ARGP_KEY_END:
		if (!simulation->is_enabled &&
		    (misbehaves(simulation) || simulation->interrupt_period || simulation->seed))
			argp_error(state, "the --sim- options need --simulate");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp simulation_argp = { options, parse_option };
