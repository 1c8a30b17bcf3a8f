#include "counters/audit/audit.h"

#include "counters/audit/catalog.h"
#include "counters/audit/trials.h"
#include "pmu/trust_file.h"

static struct error *run_trials(const struct audit_request *request,
				const struct audit_setup *setup, finding_vec *findings)
{
	static const struct {
		const char *name;
		struct error *(*run)(const struct audit_setup *setup, finding_vec *findings);
	} trials[] = {
		{ "known answers", trial_answers },
		{ "overcount", trial_overcount },
		{ "skid", trial_skid },
		{ "collection", trial_collection },
		{ "multiplexing", trial_multiplexing },
	};
	// The simulated PMU counts each thread by itself, and has a counter for every event.
	int count = (int)LENGTH(trials) - (setup->simulation ? 2 : 0);
	struct error *err = NULL;
	for (int i = 0; !err && i < count; i++) {
		if (request->on_stage)
			request->on_stage(trials[i].name, i + 1, count);
		err = trials[i].run(setup, findings);
	}
	return err;
}

struct error *audit_run(const struct audit_request *request, finding_vec *findings)
{
	AUTO_STRINGS string_vec events = { 0 };
	struct error *err = catalog_choose(request->events, request->simulation, &events);
	if (err)
		return err;
	VEC_EACH(event, &events)
		findings_add(findings, *event,
			     request->simulation ? SOURCE_SIMULATED : event_name_source(*event));
	struct audit_setup setup = { .simulation = request->simulation,
				     .samples_every_event = request->events };
	err = job_env_open(&setup.env) ?: run_trials(request, &setup, findings);
	job_env_close(&setup.env);
	return err;
}

// A correction is only as good as the count of its cause.
static void note_disturbance_event(const struct finding *finding, struct trust *trust)
{
	static const int quantities[DISTURBANCES] = { [BY_PAGE_FAULT] = QUANTITY_PAGE_FAULTS,
						      [BY_INTERRUPT] = QUANTITY_INTERRUPTS,
						      [BY_SYSTEM_CALL] = KERNEL_SYSTEM_CALLS };
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		bool is_good = cause == BY_INTERRUPT ? finding_is_live(finding)
						     : finding_verdict(finding) == TRUST_EXACT;
		if (catalog_quantity(finding->event) == quantities[cause] && is_good &&
		    !trust->disturbance_events[cause])
			trust->disturbance_events[cause] = xstrdup(finding->event);
	}
}

struct error *audit_save(const finding_vec *findings, const struct simulation *simulation,
			 char **path)
{
	AUTO(trust_free) struct trust *trust = trust_load(simulation) ?: xcalloc(1, sizeof(*trust));
	VEC_EACH(finding, findings) {
		finding_add_to_trust(finding, trust);
		note_disturbance_event(finding, trust);
	}
	return trust_file_write(trust, simulation, path);
}
