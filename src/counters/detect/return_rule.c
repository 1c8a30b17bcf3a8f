#include "counters/detect/return_rule.h"

#include "base/macros.h"

#include <math.h>

static double extra(double count, double each)
{
	return each ? count * each : 0; // A count that is not needed may be unknown.
}

// Moves `now` to the end of the interval, and returns the interval's corrected length.
static double advance(struct return_mark *now, const struct return_allowance *allowance,
		      const struct return_interval *interval)
{
	double least = (double)interval->misses; // Each return is an instruction.
	if (interval->follows_loss || !(interval->instructions >= least)) {
		now->gaps++;
		return 0;
	}
	double overcount = extra(interval->page_faults, allowance->per_page_fault) +
			   extra(interval->interrupts, allowance->per_interrupt);
	double doubt = extra(interval->page_faults, allowance->doubt_per_page_fault);
	if (isnan(overcount + doubt)) {
		overcount = 0;
		doubt = interval->instructions;
	}
	double length = fmax(interval->instructions - overcount, least);
	now->counted += interval->instructions;
	now->page_faults += isnan(interval->page_faults) ? 0 : interval->page_faults;
	now->doubt += doubt;
	now->latest += length;
	return length;
}

// The first miss of an interval set off its sample, so all lie within the skid of its end. If the
// skid is not known, one miss is taken to be on time, and several to be anywhere.
static struct return_mark place_miss(struct return_mark end, double length, double skid,
				     uint64_t index, uint64_t misses)
{
	double reach = misses > 1 ? length : 0;
	if (skid)
		reach = fmin(skid, length);
	uint64_t evenly_spaced = skid ? index : index + 1;
	end.earliest = end.latest - reach;
	end.likely = end.earliest + reach * (double)evenly_spaced / (double)misses;
	return end;
}

static struct return_window judge(const struct return_rule *rule, const struct return_mark *from,
				  const struct return_mark *to, bool is_in_gap)
{
	if (is_in_gap || to->gaps != from->gaps)
		return (struct return_window){ RETURNS_UNJUDGED, NAN, NAN, NAN };
	struct return_window window = {
		.counted = to->counted - from->counted,
		.instructions = to->likely - from->likely,
		.page_faults = to->page_faults - from->page_faults,
	};
	double least = to->earliest - from->latest - (to->doubt - from->doubt);
	if (round(window.instructions) <= rule->instructions)
		window.verdict = RETURNS_FLAGGED;
	else if (!rule->is_plain && round(least) <= rule->instructions)
		window.verdict = RETURNS_UNJUDGED;
	return window;
}

struct return_window return_rule_judge(const struct return_rule *rule,
				       struct return_history *history,
				       const struct return_interval *interval,
				       uint64_t windows[RETURN_VERDICTS])
{
	uint64_t earlier_gaps = history->now.gaps;
	double length = advance(&history->now, &rule->allowance, interval);
	struct return_window worst = { RETURNS_CLEAN };
	for (uint64_t i = 0; i < interval->misses; i++) {
		uint64_t number = ++history->misses;
		struct return_mark *to = &history->marks[number % LENGTH(history->marks)];
		*to = place_miss(history->now, length, rule->allowance.skid, i, interval->misses);
		if (i + 1 < interval->misses) // Only the last is known to lie past a gap.
			to->gaps = earlier_gaps;
		if (number < rule->misses)
			continue;
		const struct return_mark *from =
			&history->marks[(number - rule->misses) % LENGTH(history->marks)];
		struct return_window window =
			judge(rule, from, to, history->now.gaps != earlier_gaps);
		windows[window.verdict]++;
		if (window.verdict >= worst.verdict)
			worst = window;
	}
	return worst;
}

const char *return_verdict_name(enum return_verdict verdict)
{
	static const char *const names[] = { "clean", "unjudged", "flagged" };
	return names[verdict];
}
