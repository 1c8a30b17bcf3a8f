#include "report/provenance.h"

#include "base/text.h"

char *provenance_summary(const struct recording *it)
{
	AUTO_FREE char *rate = it->frequency_hz ? xasprintf(" at %s Hz", COUNT(it->frequency_hz))
						: xasprintf(", one in every %s", COUNT(it->period));
	bool is_timed = it->elapsed_ns > 0;
	return xasprintf("%s sample%s of %s (%s)%s%s%s", COUNT(it->all.samples),
			 text_plural(it->all.samples), it->event, count_source_name(it->source),
			 rate, is_timed ? ", over " : "",
			 is_timed ? DURATION((double)it->elapsed_ns) : "");
}

static const char *mode_phrase(const struct recording *it)
{
	if (it->skid == SKID_TIMER)
		return "by a timer";
	if (it->source == SOURCE_SIMULATED)
		return "on the simulated PMU";
	if (it->source == SOURCE_SOFTWARE)
		return "by the kernel at each event";
	if (it->skid != SKID_ARBITRARY)
		return "by the CPU in its precise mode";
	return it->precision ? "in a precise mode that marked few samples as exact"
			     : "by the counter's interrupt, not precisely";
}

static char *describe_mode(const struct recording *it)
{
	static const char *const skids[] = {
		[SKID_ARBITRARY] = "so skid may put a sample many instructions after its cause",
		[SKID_CONSTANT] = "with a skid of one instruction",
		[SKID_TIMER] = "so skid tends to put a sample just after a slow instruction",
		[SKID_NONE] = "with no skid",
	};
	return xasprintf("Sampled %s, %s.", mode_phrase(it), skids[it->skid]);
}

static double percent(uint64_t part, uint64_t whole)
{
	return 100 * (double)part / (double)MAX(whole, 1);
}

PRINTF(2) static void remark(string_vec *lines, const char *format, ...)
{
	vec_push(lines, FORMATTED(format));
}

string_vec provenance_remarks(const struct recording *it)
{
	string_vec lines = { 0 };
	vec_push(&lines, describe_mode(it));
	if (!it->covers_kernel)
		remark(&lines, "The kernel's own code was not sampled.");
	if (it->trust == TRUST_NOISY || it->trust == TRUST_DEAD)
		remark(&lines, "An audit found this event %s on that machine: %s.",
		       count_trust_name(it->trust),
		       it->trust == TRUST_DEAD ? "sample another"
					       : "small differences mean nothing");
	if (it->lost)
		remark(&lines, "%s sample%s lost (%.1f%%). Sample less often to lose none.",
		       COUNT(it->lost), it->lost == 1 ? " was" : "s were",
		       percent(it->lost, it->lost + it->all.samples));
	if (it->throttles)
		remark(&lines,
		       "The kernel throttled sampling %s time%s, so busy moments count too little. Sample less often.",
		       COUNT(it->throttles), text_plural(it->throttles));
	// A few are usual, such as those taken as a program is being loaded.
	if (it->has_stacks && percent(it->cut_stacks, it->all.samples) >= 1)
		remark(&lines,
		       "%.1f%% of the stacks are cut short, so outer functions' totals are too low.",
		       percent(it->cut_stacks, it->all.samples));
	if (!it->has_stacks)
		remark(&lines, "No stacks were recorded, so callers are unknown.");
	if (!it->finished)
		remark(&lines, "The recording is unfinished: it is still running, or was killed.");
	return lines;
}

const char *provenance_skid_warning(const struct recording *recording)
{
	static const char *const warnings[SKID_COUNT] = {
		[SKID_ARBITRARY] =
			"skid may have moved these samples by many instructions, even into another function",
		[SKID_CONSTANT] =
			"skid has moved each sample to the instruction that ran after its cause",
		[SKID_TIMER] =
			"skid may have moved these samples: the cause is often the instruction that ran just before",
	};
	return warnings[recording->skid];
}
