// The options that choose the simulated PMU, and plant faults in it.
#include "cli/option.h"
#include "pmu/simulation.h"

#include <string.h>

enum { MAX_PLANTED = 1000000000 };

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

static uint32_t parse_number(struct argp_state *state, const char *option, const char *text)
{
	return (uint32_t)option_count(state, option, text, 0, MAX_PLANTED);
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
	const char *amount = equals ? equals + 1 : text;
	if (key == OPTION_FAULT_EXTRA)
		miscount->per_page_fault = parse_number(state, "--sim-fault-extra", amount);
	else if (key == OPTION_INTERRUPT_EXTRA)
		miscount->per_interrupt = parse_number(state, "--sim-interrupt-extra", amount);
	else
		miscount->noise = parse_number(state, "--sim-noise", amount);
}

static void parse_skid(struct argp_state *state, const char *text, struct planted_faults *planted)
{
	const char *dash = *text ? strchr(text + 1, '-') : NULL;
	AUTO_FREE char *least = dash ? xasprintf("%.*s", (int)(dash - text), text) : xstrdup(text);
	planted->skid_min = parse_number(state, "--sim-skid", least);
	planted->skid_max = dash ? parse_number(state, "--sim-skid", dash + 1) : planted->skid_min;
	if (planted->skid_max < planted->skid_min)
		argp_error(state, "--sim-skid takes the smaller number first, as in 10-30");
}

static bool misbehaves(const struct simulation *simulation)
{
	static const struct planted_faults none;
	return memcmp(&simulation->planted, &none, sizeof(none)) != 0;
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
		simulation->interrupt_period =
			option_count(state, "--sim-interrupt-period", value, 1, MAX_PLANTED);
		return 0;
	case OPTION_DEAD:
		parse_event(state, value)->is_dead = true;
		return 0;
	case OPTION_SEED:
		simulation->seed = parse_number(state, "--sim-seed", value);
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

const struct argp simulate_argp = { options, parse_option };
