#include "counters/audit/catalog.h"
#include "counters/audit/trials.h"
#include "counters/audit/worker.h"

#include <errno.h>
#include <math.h>

enum { SAMPLES = 400, SIMULATED_REPEATS = 20 };

// Long enough for the samples to come at a rate that the kernel allows.
#define SAMPLED_NS (100 * NS_PER_MS)

struct skid_samples {
	number_vec steps;
	u64_vec addresses;
	uint64_t throttles;
};

static void keep_sample(void *context, const struct sample *sample)
{
	struct skid_samples *samples = context;
	if (sample->counts && !isnan(sample->counts[0]))
		vec_push(&samples->steps, sample->counts[0]);
	vec_push(&samples->addresses, sample->address);
}

// Which of the sled's instructions causes the event, or -1 if no single one does.
static int cause_in_sled(int quantity)
{
	switch (quantity) {
	case KERNEL_STORES:
	case QUANTITY_PAGE_FAULTS:
		return 0;
	case KERNEL_LOADS:
		return 1;
	case KERNEL_BRANCHES:
	case KERNEL_CONDITIONAL_BRANCHES:
		return KERNEL_SLED_LENGTH - 1;
	default:
		return -1;
	}
}

static struct distribution distances_of(const u64_vec *addresses, uint64_t sled, int cause)
{
	AUTO_VEC number_vec distances = { 0 };
	VEC_EACH(address, addresses) {
		uint64_t place = (*address - sled) / KERNEL_SLED_INSTRUCTION_SIZE;
		if (cause >= 0 && place < KERNEL_SLED_LENGTH)
			vec_push(&distances, (double)((place + KERNEL_SLED_LENGTH - cause) %
						      KERNEL_SLED_LENGTH));
	}
	// What caused the first may have come before the sled.
	return distances.count ? distribution_of(distances.items + 1, distances.count - 1)
			       : distribution_of(NULL, 0);
}

// A clock runs on in the kernel, where we do not sample, so the worker's start and end are left
// out. And its timer stops and starts with the thread, and so keeps no steady beat.
static struct measured_skid skid_of_clock(const number_vec *steps, double period)
{
	size_t margin = steps->count / 5;
	number_vec middle = { margin ? steps->items + margin : NULL, 3 * margin };
	return skid_of(&middle, 0, period, true);
}

static struct error *sample_job(const struct audit_setup *setup, const char *event, struct job job,
				double count_each_time, int mode, struct measured_skid *out)
{
	AUTO(batch_free) struct batch *batch = NULL;
	uint64_t repeats = SIMULATED_REPEATS;
	if (!setup->simulation)
		repeats = job_times_to_fill(&job, &setup->env, SAMPLED_NS);
	// Odd, so as not to fall in step with a loop.
	uint64_t period = (uint64_t)(count_each_time * (double)repeats / SAMPLES) | 1;
	if (job.stays_on_one_page) {
		job.turns *= repeats;
		repeats = 1;
	}
	struct error *err = batch_new(&job, 1, &batch);
	if (err)
		return err;
	batch->repeats = repeats;
	struct skid_samples samples = { 0 };
	AUTO_FREE char *in_user_mode = xasprintf("{%s}:u", event);
	struct meter_request request = {
		.events = setup->simulation ? event : in_user_mode,
		.sampling = { .period = period,
			      .wants_precision = mode == PRECISE,
			      .wants_counts = true,
			      .sink = { &samples, keep_sample, .throttles = &samples.throttles } },
		.simulation = setup->simulation,
	};
	err = worker_run(batch, request);
	if (!err && (mode == PLAIN || batch->precision)) {
		int quantity = catalog_quantity(event);
		if (quantity == QUANTITY_TIME)
			*out = skid_of_clock(&samples.steps, (double)period);
		else
			*out = skid_of(&samples.steps, batch->total, (double)period, false);
		out->precision = batch->precision;
		out->was_throttled = samples.throttles > 0;
		out->distance = distances_of(&samples.addresses, batch->sled_address,
					     cause_in_sled(quantity));
	}
	vec_free(&samples.steps);
	vec_free(&samples.addresses);
	return err;
}

// Overshoot shows best where events are dense, and distance where they are far apart.
static struct error *measure_mode(const struct audit_setup *setup, struct finding *finding,
				  int mode)
{
	int quantity = catalog_quantity(finding->event);
	// The others may spend their time in the kernel, where we do not sample.
	bool wants_arithmetic = quantity == QUANTITY_TIME || quantity == QUANTITY_CYCLES;
	const struct answer *dense =
		wants_arithmetic ? finding->answers.items : finding_busiest_answer(finding);
	struct job job = dense->job, sled = job_of(&kernel_sled);
	struct measured_skid *skid = &finding->skids[mode], on_sled = { 0 };
	if (job.kind != JOB_KERNEL)
		return NULL;
	struct error *err =
		sample_job(setup, finding->event, job, dense->counts.median, mode, skid);
	if (err || !skid->period || cause_in_sled(quantity) < 0)
		return err;
	sled.fresh_pages = quantity == QUANTITY_PAGE_FAULTS ? sled.turns : 0;
	// One unbroken run, or the code between two runs would shorten some distances.
	sled.stays_on_one_page = !sled.fresh_pages;
	err = sample_job(setup, finding->event, sled, job_truth(&sled, quantity), mode, &on_sled);
	if (on_sled.period)
		skid->distance = on_sled.distance;
	return err;
}

static struct error *measure_event(const struct audit_setup *setup, struct finding *finding)
{
	struct error *err = measure_mode(setup, finding, PLAIN);
	if (!err && finding->source == SOURCE_HARDWARE && pmu_most_precision() > 0)
		err = measure_mode(setup, finding, PRECISE);
	// An event may count and yet refuse to be sampled, which should not end the audit.
	if (err && err->code != EINTR)
		error_print(
			error_wrap(take(&err), "cannot measure the skid of %s", finding->event));
	return err;
}

static bool is_usual(const finding_vec *findings, const struct finding *finding)
{
	int quantity = catalog_quantity(finding->event);
	if (quantity == KERNEL_INSTRUCTIONS || quantity == KERNEL_BRANCHES ||
	    quantity == KERNEL_LOADS || quantity == QUANTITY_PAGE_FAULTS)
		return finding == findings_live(findings, quantity);
	return quantity == QUANTITY_CYCLES || quantity == QUANTITY_TIME;
}

struct error *trial_skid(const struct audit_setup *setup, finding_vec *findings)
{
	struct error *err = NULL;
	VEC_EACH(finding, findings)
		if (!err && finding_is_live(finding) &&
		    (setup->samples_every_event || is_usual(findings, finding)))
			err = measure_event(setup, finding);
	return err;
}
