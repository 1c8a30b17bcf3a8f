#include "counters/audit/finding.h"

#include "counters/audit/catalog.h"

#include <math.h>

// A count is noisy if its standard deviation is more than a few stray interrupts explain, and is
// large beside either the count or its error.
#define STRAY_COUNTS 3
#define NOISY_SHARE_OF_COUNT 1e-5
#define NOISY_SHARE_OF_ERROR 0.1

struct finding *findings_add(finding_vec *findings, const char *event, enum count_source source)
{
	struct finding *finding = vec_push(findings, { .event = xstrdup(event), .source = source });
	for (int cause = 0; cause < DISTURBANCES; cause++)
		finding->corrections[cause] = NO_CORRECTION;
	return finding;
}

void findings_free(finding_vec *findings)
{
	VEC_EACH(finding, findings) {
		free(finding->event);
		free(finding->machine);
		free(finding->refusal);
		vec_free(&finding->answers);
		vec_free(&finding->collections);
		vec_free(&finding->multiplexings);
	}
	vec_free(findings);
}

double answer_error(const struct answer *answer)
{
	return answer->counts.mean - answer->truth;
}

static double size_of(const struct answer *answer)
{
	return isnan(answer->truth) ? answer->counts.mean : answer->truth;
}

const struct answer *finding_busiest_answer(const struct finding *finding)
{
	const struct answer *busiest = NULL;
	VEC_EACH(answer, &finding->answers)
		if (!busiest || size_of(answer) > size_of(busiest))
			busiest = answer;
	return busiest;
}

// Where nothing should be counted, an error is set against the event's largest count.
static double bias_of(const struct finding *finding, const struct answer *answer)
{
	double size = answer->truth > 0 ? answer->truth : size_of(finding_busiest_answer(finding));
	return answer_error(answer) == 0 ? 0 : answer_error(answer) / size;
}

const struct answer *finding_worst_answer(const struct finding *finding)
{
	const struct answer *worst = finding_busiest_answer(finding);
	VEC_EACH(answer, &finding->answers)
		if (fabs(bias_of(finding, answer)) > fabs(bias_of(finding, worst)))
			worst = answer;
	return worst;
}

double finding_bias(const struct finding *finding)
{
	const struct answer *worst = finding_worst_answer(finding);
	return worst ? bias_of(finding, worst) : NAN;
}

// The spread of all the kernels, taken as one program.
double finding_spread(const struct finding *finding)
{
	double total = 0, variance = 0;
	VEC_EACH(answer, &finding->answers) {
		total += answer->counts.mean;
		variance += answer->counts.deviation * answer->counts.deviation;
	}
	return sqrt(variance) / total;
}

static enum count_trust verdict_of(const struct answer *answer)
{
	const struct distribution *counts = &answer->counts;
	if (isnan(answer->truth))
		return counts->least == counts->most ? TRUST_EXACT : TRUST_NOISY;
	if (counts->least == answer->truth && counts->most == answer->truth)
		return TRUST_EXACT;
	double limit = fmin(NOISY_SHARE_OF_COUNT * fmax(answer->truth, counts->mean),
			    NOISY_SHARE_OF_ERROR * fabs(answer_error(answer)));
	return counts->deviation > fmax(STRAY_COUNTS, limit) ? TRUST_NOISY : TRUST_BIASED;
}

enum count_trust finding_verdict(const struct finding *finding)
{
	if (finding->refusal)
		return TRUST_UNSUPPORTED;
	enum count_trust verdict = TRUST_UNAUDITED;
	bool has_counted = false, should_count = false;
	VEC_EACH(answer, &finding->answers) {
		verdict = MAX(verdict, verdict_of(answer));
		has_counted |= answer->counts.most > 0;
		should_count |= answer->truth != 0;
	}
	if (should_count && !has_counted)
		return TRUST_DEAD;
	for (int cause = 0; cause < DISTURBANCES; cause++)
		if (finding->corrections[cause].is_kept)
			verdict = MAX(verdict, TRUST_BIASED);
	return verdict;
}

bool finding_is_live(const struct finding *finding)
{
	enum count_trust verdict = finding_verdict(finding);
	return verdict == TRUST_EXACT || verdict == TRUST_BIASED || verdict == TRUST_NOISY;
}

struct finding *findings_live(const finding_vec *findings, int quantity)
{
	VEC_EACH(finding, findings)
		if (catalog_quantity(finding->event) == quantity && finding_is_live(finding))
			return finding;
	return NULL;
}

void finding_add_to_trust(const struct finding *finding, struct trust *trust)
{
	struct event_trust *entry = trust_add(trust, finding->event, finding->source);
	entry->verdict = finding_verdict(finding);
	entry->bias = finding_bias(finding);
	entry->spread = finding_spread(finding);
	VEC_EACH(answer, &finding->answers)
		entry->deviation = fmax(entry->deviation, answer->counts.deviation);
	for (int cause = 0; cause < DISTURBANCES; cause++)
		if (finding->corrections[cause].is_kept)
			entry->overcount[cause] = finding->corrections[cause].each;
	const struct measured_skid *skid = &finding->skids[PLAIN];
	if (skid->period) {
		entry->skid = skid->overshoot.median;
		entry->most_skid = skid->overshoot.most;
		entry->missing_share = skid->missing_share;
	}
}

struct measured_skid skid_of(const number_vec *steps, double total, double period,
			     bool starts_afresh)
{
	AUTO_VEC number_vec overshoots = { 0 };
	double reading = 0, missed = 0;
	VEC_EACH(step, steps) {
		double due =
			starts_afresh ? reading + period : (floor(reading / period) + 1) * period;
		reading += *step;
		vec_push(&overshoots, fmax(reading - due, 0));
		missed += floor(*vec_last(&overshoots) / period);
	}
	// One last sample may still have been on its way as the run ended.
	missed += fmax(floor((total - reading) / period) - 1, 0);
	return (struct measured_skid){
		.period = period,
		.missing_share = missed / (missed + (double)steps->count),
		.overshoot = distribution_of(overshoots.items, overshoots.count),
		.distance = distribution_of(NULL, 0),
	};
}
