// The options that choose the simulated PMU, and plant faults in it.
#include "cli/option.h"
#include "pmu/simulation.h"

#include <string.h>

enum { MAX_PLANTED = 1000000000 };

struct simulation chosen_simulation;

static uint32_t parse_number(struct argp_state *state, const char *option, const char *text)
{
	return (uint32_t)option_count(state, option, text, 0, MAX_PLANTED);
}

static struct miscount *parse_event(struct argp_state *state, const char *name)
{
	enum simulated_event event = SIM_INSTRUCTIONS;
	if (!simulated_event_find(name, &event))
		argp_error(state, "the simulated PMU has no event '%s'", name);
	return &chosen_simulation.planted.events[event];
}

// Of [EVENT=]N. The text is left as N.
static struct miscount *cut_event(struct argp_state *state, char **text)
{
	char *equals = strchr(*text, '=');
	AUTO_FREE char *name =
		equals ? xasprintf("%.*s", (int)(equals - *text), *text) : xstrdup("instructions");
	if (equals)
		*text = equals + 1;
	return parse_event(state, name);
}

static void parse_fault_extra(struct argp_state *state, char *text)
{
	struct miscount *miscount = cut_event(state, &text);
	miscount->per_page_fault = parse_number(state, "--sim-fault-extra", text);
}

static void parse_interrupt_extra(struct argp_state *state, char *text)
{
	struct miscount *miscount = cut_event(state, &text);
	miscount->per_interrupt = parse_number(state, "--sim-interrupt-extra", text);
}

static void parse_noise(struct argp_state *state, char *text)
{
	struct miscount *miscount = cut_event(state, &text);
	miscount->noise = parse_number(state, "--sim-noise", text);
}

static void parse_dead(struct argp_state *state, char *event)
{
	parse_event(state, event)->is_dead = true;
}

static void parse_skid(struct argp_state *state, char *text)
{
	struct planted_faults *planted = &chosen_simulation.planted;
	const char *dash = *text ? strchr(text + 1, '-') : NULL;
	AUTO_FREE char *least = dash ? xasprintf("%.*s", (int)(dash - text), text) : xstrdup(text);
	planted->skid_min = parse_number(state, "--sim-skid", least);
	planted->skid_max = dash ? parse_number(state, "--sim-skid", dash + 1) : planted->skid_min;
	if (planted->skid_max < planted->skid_min)
		argp_error(state, "--sim-skid takes the smaller number first, as in 10-30");
}

static void check_options(struct argp_state *state)
{
	static const struct planted_faults none;
	const struct simulation *chosen = &chosen_simulation;
	bool misbehaves = memcmp(&chosen->planted, &none, sizeof(none)) != 0;
	if (!chosen->is_enabled && (misbehaves || chosen->interrupt_period || chosen->seed))
		argp_error(state, "the --sim- options need --simulate");
}

static const struct option_row options[] = {
	{ "simulate", 0, NULL,
	  "Use the simulated PMU, which needs no hardware and is many times slower",
	  .flag = &chosen_simulation.is_enabled },
	{ .help = "To make the simulated PMU misbehave (EVENT is instructions by default):" },
	{ "sim-skid", 0, "N[-M]", "Deliver samples N (to M) instructions late",
	  .parse = parse_skid },
	{ "sim-fault-extra", 0, "[EVENT=]N", "Add N for each page fault",
	  .parse = parse_fault_extra },
	{ "sim-interrupt-extra", 0, "[EVENT=]N", "Add N for each interrupt",
	  .parse = parse_interrupt_extra },
	{ "sim-interrupt-period", 0, "N", "Interrupt each N instructions (default: 1000000)",
	  .count = &chosen_simulation.interrupt_period, .least = 1, .most = MAX_PLANTED },
	{ "sim-noise", 0, "[EVENT=]N",
	  "Add up to N at random, as a thread starts and at each interrupt", .parse = parse_noise },
	{ "sim-dead", 0, "EVENT", "Count nothing of this event", .parse = parse_dead },
	{ "sim-seed", 0, "N", "Seed the noise and the skid", .count = &chosen_simulation.seed,
	  .most = MAX_PLANTED },
	{ 0 },
};

const struct option_table simulate_options = { options, check_options,
					       .heading = "Without a PMU:" };
