#include "counters/detect/return_events.h"

#include "pmu/quantity.h"
#include "pmu/trust_file.h"

#include <math.h>

// Without an audit, we assume the overcount that x86 is known for, and allow for three times more.
static const struct return_allowance assumed = { .per_page_fault = 1, .doubt_per_page_fault = 3 };
static const double audit_error = 0.05;

static struct error *check_hardware(const char *event)
{
	struct quantity quantity = quantity_here(event);
	// A stand-in will not do: on a path that is thrown away, any return may miss.
	if (quantity.exists && !quantity.stand_in)
		return NULL;
	if (!pmu_cores().count)
		return error_hint(
			error_new("this machine has no PMU to count mispredicted returns"),
			"Pass --simulate to use the simulated one.");
	return error_hint(
		error_new("this CPU has no known event for retired, mispredicted returns"),
		"Pass --simulate, or name such an event with -e.");
}

static struct error *check_alive(const struct trust *trust, const char *event)
{
	if (trust_verdict(trust, event) != TRUST_DEAD)
		return NULL;
	return error_hint(error_new("the audit found that %s counts nothing here", event),
			  "Use another machine, or --simulate with no dead counter.");
}

static struct return_allowance measured(const struct event_trust *instructions)
{
	double per_page_fault = instructions->overcount[BY_PAGE_FAULT];
	return (struct return_allowance){
		.per_page_fault = per_page_fault,
		.per_interrupt = instructions->overcount[BY_INTERRUPT],
		.doubt_per_page_fault = per_page_fault * audit_error,
		.skid = isnan(instructions->most_skid) ? 0 : instructions->most_skid,
	};
}

struct error *return_events_choose(const struct simulation *simulation, const char *misses,
				   struct return_events *out)
{
	const char *usual = simulated_event_name(SIM_RETURN_MISSES);
	struct error *err = simulation || misses ? NULL : check_hardware(usual);
	if (err)
		return err;
	misses = misses ?: usual;
	AUTO(trust_free) struct trust *trust = trust_load(simulation);
	err = check_alive(trust, misses) ?: check_alive(trust, "instructions");
	if (err)
		return err;
	const struct event_trust *audited = trust_find(trust, "instructions");
	struct return_allowance allowance = audited ? measured(audited) : assumed;
	const char *interrupts =
		allowance.per_interrupt ? trust_correcting_event(trust, BY_INTERRUPT) : NULL;
	*out = (struct return_events){
		// The kernel's own returns are mispredicted on purpose, as a defence.
		.list = xasprintf("{%s,instructions,page-faults%s%s}:u", misses,
				  interrupts ? "," : "", interrupts ?: ""),
		.is_audited = audited,
		.page_faults_are_dead = trust_verdict(trust, "page-faults") == TRUST_DEAD,
		.allowance = allowance,
	};
	return NULL;
}
