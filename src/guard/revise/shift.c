#include "guard/revise/shift.h"

#include "base/statistics.h"

#include <math.h>

enum {
	FEWEST_UNITS = 30,
	FEWEST_FOR_TAIL = 500,
};

// Allowances, as logarithms, for what differs between two runs of one build.
#define OWN_NOISE 0.15	  // Of one type against the others.
#define RARE_NOISE 0.20	  // Of one that runs too seldom to stay in the caches.
#define LONE_NOISE 0.20	  // Of a type with no other to be held against.
#define COMMON_NOISE 0.60 // Of all of them together.
#define TAIL_NOISE 0.70
#define CACHE_NOISE_NS 250 // A few misses more or less, which matter to the very shortest units.
#define MIX_NOISE 0.03	   // In the share of a type's units that are of a cheaper sort.

#define RARE_SHARE 0.01 // Of all units.

static const struct estimate unknown = { NAN, NAN, NAN };

const char *shift_verdict_name(enum shift_verdict verdict)
{
#define X(id, name) name,
	static const char *const names[] = { SHIFT_VERDICTS(X) };
#undef X
	return names[verdict];
}

bool shift_is_regression(const struct shift *shift)
{
	return shift->verdict == SHIFT_SLOWER || shift->verdict == SHIFT_LONGER_TAIL;
}

static uint64_t units_of(const latency_vec *latencies)
{
	return latencies ? latencies_total(latencies) : 0;
}

static bool both_have(const struct shift *shift, uint64_t units)
{
	return units_of(shift->old) >= units && units_of(shift->new) >= units;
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
	double ns = exp(value);
	double error = hypot(bucket_error(latencies, ns), log1p(CACHE_NOISE_NS / ns));
	double below = hypot(value - log_quantile(latencies, 0.5 - reach), error);
	double above = hypot(log_quantile(latencies, 0.5 + reach) - value, error);
	return (struct estimate){ value, value - below, value + above };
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
	double below = hypot(a.value - a.low, b.high - b.value);
	double above = hypot(a.high - a.value, b.value - b.low);
	return (struct estimate){ value, value - hypot(below, noise), value + hypot(above, noise) };
}

static double width_of(const struct estimate *estimate)
{
	return estimate->high - estimate->low;
}

// The median of the types' shifts, but for one. A vague one, as of a rare timer, has no say beside
// sharper ones. The range allows for how far they disagree.
static struct estimate shift_of_others(const struct shift *shifts, size_t count,
				       const struct shift *but)
{
	double sharpest = INFINITY;
	for (const struct shift *shift = shifts; shift < shifts + count; shift++)
		if (shift != but)
			sharpest = fmin(sharpest, width_of(&shift->median));
	AUTO_VEC number_vec others = { 0 };
	for (const struct shift *shift = shifts; shift < shifts + count; shift++)
		if (shift != but && width_of(&shift->median) <= fmax(2 * sharpest, 2 * OWN_NOISE))
			vec_push(&others, shift->median.value);
	if (!others.count)
		return unknown;
	double value = numbers_median(&others);
	size_t n = others.count, quarter = (n - 1) / 4;
	double spread = (others.items[n - 1 - quarter] - others.items[quarter]) / 2;
	double error = hypot(sharpest / 2 / sqrt((double)n), spread);
	return (struct estimate){ value, value - error, value + error };
}

// A busy machine holds up a few units of any type. This is the longest that it held up the others.
static double delay_of_others_ns(const struct shift *shifts, size_t count, const struct shift *but)
{
	double longest_ns = 0;
	for (const struct shift *other = shifts; other < shifts + count; other++) {
		if (other == but || !both_have(other, FEWEST_UNITS))
			continue;
		double slow_ns = latencies_quantile_ns(other->new, 0.999);
		longest_ns = fmax(longest_ns, slow_ns - latencies_quantile_ns(other->old, 0.99));
	}
	return longest_ns;
}

static bool has_longer_tail(const struct shift *shifts, size_t count, const struct shift *shift,
			    struct shift_rules rules)
{
	if (!(shift->tail.low > 0 && shift->tail.value > rules.tolerance))
		return false;
	double delay_ns = rules.is_absolute ? 0 : delay_of_others_ns(shifts, count, shift);
	return exp(tail_of(shift->new).low) - 2 * delay_ns >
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
	if (shift->own.high < 0 && fmax(shift->own.value, shift->median.value) < -rules.tolerance)
		return SHIFT_FASTER;
	return SHIFT_SAME;
}

static void measure(struct shift *shift)
{
	shift->median = shift->tail = unknown;
	if (both_have(shift, FEWEST_UNITS))
		shift->median = subtract(median_of(shift->new), median_of(shift->old), 0);
	if (both_have(shift, FEWEST_FOR_TAIL))
		shift->tail = subtract(tail_of(shift->new), tail_of(shift->old), TAIL_NOISE);
}

static struct estimate own_shift(const struct shift *shifts, size_t count,
				 const struct shift *shift, double all_units)
{
	struct estimate others = shift_of_others(shifts, count, shift);
	if (isnan(others.value))
		return subtract(shift->median, (struct estimate){ 0 }, LONE_NOISE);
	double units = (double)units_of(shift->old) + (double)units_of(shift->new);
	bool is_rare = units < RARE_SHARE * all_units;
	return subtract(shift->median, others, is_rare ? RARE_NOISE : OWN_NOISE);
}

static struct common_shift judge_together(const struct shift *shifts, size_t count,
					  double tolerance)
{
	struct common_shift common = { shift_of_others(shifts, count, NULL).value };
	size_t compared = 0, moved = 0;
	for (const struct shift *shift = shifts; shift < shifts + count; shift++) {
		compared += !isnan(shift->median.value);
		moved += shift->median.value * copysign(1, common.value) > tolerance;
	}
	common.is_notable =
		moved >= 2 && 3 * moved > 2 * compared && fabs(common.value) > tolerance;
	common.is_regression = common.is_notable && common.value > COMMON_NOISE;
	return common;
}

struct common_shift shifts_judge(struct shift *shifts, size_t count, struct shift_rules rules)
{
	double all_units = 0;
	for (struct shift *shift = shifts; shift < shifts + count; shift++) {
		measure(shift);
		all_units += (double)units_of(shift->old) + (double)units_of(shift->new);
	}
	for (struct shift *shift = shifts; shift < shifts + count; shift++) {
		shift->own = shift->median;
		if (!rules.is_absolute)
			shift->own = own_shift(shifts, count, shift, all_units);
		shift->verdict = verdict_of(shifts, count, shift, rules);
	}
	return judge_together(shifts, count, rules.tolerance);
}
