#include "revise/shift.h"

#include <math.h>

enum {
	FEWEST_UNITS = 30,
	FEWEST_FOR_TAIL = 500,
};

// Allowances for what differs between two runs of one build, as logarithms. bench/diff.py measures
// it.
#define OWN_NOISE 0.15	  // Of one type against the others.
#define LONE_NOISE 0.20	  // Of a type with no other to be held against.
#define COMMON_NOISE 0.60 // Of all of them together.
#define TAIL_NOISE 0.70
#define CACHE_NOISE_NS 250 // A few misses more or less, which matter to the very shortest units.
#define MIX_NOISE 0.03	   // In the share of a type's units that are of a cheaper sort.

static const struct estimate unknown = { NAN, NAN, NAN };

const char *shift_verdict_name(enum shift_verdict verdict)
{
#define X(id, name) name,
	static const char *const names[] = { VERDICTS(X) };
#undef X
	return names[verdict];
}

bool shift_is_regression(const struct shift *shift)
{
	return shift->verdict == SHIFT_SLOWER || shift->verdict == SHIFT_LONGER_TAIL;
}

static bool both_have(const struct shift *shift, uint64_t units)
{
	return shift->old && shift->new &&latencies_total(shift->old) >=
				     units &&latencies_total(shift->new) >= units;
}

static double log_quantile(const latency_vec *latencies, double share)
{
	return log(latencies_quantile_ns(latencies, fmin(share, 1)));
}

// The more of the units one bucket holds, the less is known of where in it they lie.
static double bucket_error(const latency_vec *latencies, double ns)
{
	VEC_EACH(bucket, latencies) {
		double from = (double)bucket->from_ns, to = (double)bucket->to_ns;
		if (from <= ns && ns <= to) {
			double share = latencies_share_below(latencies, to) -
				       latencies_share_below(latencies, from);
			return log(to / from) * share * share / 2;
		}
	}
	return 0;
}

static struct estimate median_of(const latency_vec *latencies)
{
	double reach = hypot(1 / sqrt((double)latencies_total(latencies)), MIX_NOISE);
	double value = log_quantile(latencies, 0.5);
	double error =
		hypot(bucket_error(latencies, exp(value)), log1p(CACHE_NOISE_NS / exp(value)));
	return (struct estimate){
		value, value - hypot(value - log_quantile(latencies, 0.5 - reach), error),
		value + hypot(log_quantile(latencies, 0.5 + reach) - value, error)
	};
}

static struct estimate tail_of(const latency_vec *latencies)
{
	double reach = 0.2 / sqrt((double)latencies_total(latencies)); // Two standard errors.
	return (struct estimate){ log_quantile(latencies, 0.99),
				  log_quantile(latencies, 0.98 - reach),
				  log_quantile(latencies, 0.99 + reach) };
}

static struct estimate subtract(struct estimate a, struct estimate b, double noise)
{
	double value = a.value - b.value;
	return (struct estimate){ value,
				  value - hypot(hypot(a.value - a.low, b.high - b.value), noise),
				  value + hypot(hypot(a.high - a.value, b.value - b.low), noise) };
}

static double width_of(const struct estimate *estimate)
{
	return estimate->high - estimate->low;
}

static int by_value(const void *left, const void *right)
{
	const struct estimate *a = left, *b = right;
	return COMPARE(a->value, b->value);
}

// The median of the types' shifts, but for one. A vague one, as of a rare timer, has no say beside
// sharper ones. The range allows for how far they disagree.
static struct estimate shift_of_others(const struct shift *shifts, size_t count,
				       const struct shift *but)
{
	double sharpest = INFINITY;
	for (const struct shift *shift = shifts; shift < shifts + count; shift++)
		sharpest = shift == but ? sharpest : fmin(sharpest, width_of(&shift->median));
	AUTO_VEC VEC(struct estimate) others = { 0 };
	for (const struct shift *shift = shifts; shift < shifts + count; shift++)
		if (shift != but && width_of(&shift->median) <= fmax(2 * sharpest, 2 * OWN_NOISE))
			vec_push(&others, shift->median);
	if (!others.count)
		return unknown;
	vec_sort(&others, by_value);
	size_t n = others.count;
	double value = (others.items[(n - 1) / 2].value + others.items[n / 2].value) / 2;
	double spread =
		(others.items[n - 1 - (n - 1) / 4].value - others.items[(n - 1) / 4].value) / 2;
	double error = hypot(sharpest / 2 / sqrt((double)n), spread);
	return (struct estimate){ value, value - error, value + error };
}

// A busy machine holds up a few units of any type, and more of the longer ones.
static bool has_longer_tail(const struct shift *shifts, size_t count, const struct shift *shift,
			    struct shift_rules rules)
{
	if (!(shift->tail.low > 0 && shift->tail.value > rules.tolerance))
		return false;
	double hiccup_ns = 0;
	for (const struct shift *other = shifts; other < shifts + count && !rules.is_absolute;
	     other++)
		if (other != shift && both_have(other, FEWEST_UNITS))
			hiccup_ns =
				fmax(hiccup_ns, latencies_quantile_ns(other->new, 0.999) -
							latencies_quantile_ns(other->old, 0.99));
	return exp(tail_of(shift->new).low) - 2 * hiccup_ns >
	       exp(tail_of(shift->old).high + TAIL_NOISE);
}

static enum shift_verdict verdict_of(const struct shift *shifts, size_t count,
				     const struct shift *shift, struct shift_rules rules)
{
	if (!shift->old || !shift->new)
		return shift->new ? SHIFT_CAME : SHIFT_WENT;
	if (isnan(shift->median.value))
		return SHIFT_TOO_FEW;
	// It must itself have moved, or one type's gain would be all the others' loss.
	if (shift->own.low > 0 && fmin(shift->own.value, shift->median.value) > rules.tolerance)
		return SHIFT_SLOWER;
	if (has_longer_tail(shifts, count, shift, rules))
		return SHIFT_LONGER_TAIL;
	return shift->own.high < 0 && fmax(shift->own.value, shift->median.value) < -rules.tolerance
		       ? SHIFT_FASTER
		       : SHIFT_SAME;
}

struct common_shift shifts_judge(struct shift *shifts, size_t count, struct shift_rules rules)
{
	for (struct shift *shift = shifts; shift < shifts + count; shift++) {
		shift->median = both_have(shift, FEWEST_UNITS)
					? subtract(median_of(shift->new), median_of(shift->old), 0)
					: unknown;
		shift->tail =
			both_have(shift, FEWEST_FOR_TAIL)
				? subtract(tail_of(shift->new), tail_of(shift->old), TAIL_NOISE)
				: unknown;
	}
	struct estimate all = shift_of_others(shifts, count, NULL);
	size_t compared = 0, moved = 0;
	for (struct shift *shift = shifts; shift < shifts + count; shift++) {
		struct estimate others = shift_of_others(shifts, count, shift), none = { 0 };
		shift->own = rules.is_absolute	   ? shift->median
			     : isnan(others.value) ? subtract(shift->median, none, LONE_NOISE)
						   : subtract(shift->median, others, OWN_NOISE);
		shift->verdict = verdict_of(shifts, count, shift, rules);
		compared += !isnan(shift->median.value);
		moved += shift->median.value * copysign(1, all.value) > rules.tolerance;
	}
	bool is_notable =
		moved >= 2 && 3 * moved > 2 * compared && fabs(all.value) > rules.tolerance;
	return (struct common_shift){ all.value, is_notable,
				      is_notable && all.value > COMMON_NOISE };
}
