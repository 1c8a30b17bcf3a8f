#include "base/text.h"
#include "cli/audit/print.h"

#include <math.h>
#include <stdio.h>

static struct short_text percent(double share, bool with_sign)
{
	struct short_text out = { "-" };
	double size = fabs(share) * 100;
	int decimals = size == 0 || size >= 10 ? 0 : (int)fmin(ceil(-log10(size)) + 1, 7);
	if (isfinite(share))
		snprintf(out.text, sizeof(out.text), with_sign && share != 0 ? "%+.*f%%" : "%.*f%%",
			 decimals, share * 100);
	return out;
}

static struct short_text amount(double value)
{
	struct short_text out = { "-" };
	if (value >= 100 && value < 0x1p63)
		out = text_count((uint64_t)round(value));
	else if (isfinite(value))
		snprintf(out.text, sizeof(out.text), "%.*g", fabs(value) < 100 ? 3 : 9, value);
	return out;
}

#define PERCENT(share) (percent(share, false).text)
#define SIGNED_PERCENT(share) (percent(share, true).text)
#define AMOUNT(value) (amount(value).text)

static char *label_of(const struct finding *finding)
{
	AUTO_FREE char *label = xasprintf("%s%s%s", finding->machine ?: "",
					  finding->machine ? " " : "", finding->event);
	return text_printable(label);
}

// A table's heading appears with its first row, so that an empty one leaves no trace.
struct audit_table {
	const char *title, *headings;
	int label_width;
	bool is_first, has_rows;
};

static void start_row(struct audit_table *table, const struct finding *finding)
{
	if (!table->has_rows)
		printf("%s%s\n  %-*s  %s\n", table->is_first ? "" : "\n", table->title,
		       table->label_width, "event", table->headings);
	table->has_rows = true;
	AUTO_FREE char *label = label_of(finding);
	printf("  %-*s  ", table->label_width, label);
}

static void print_evidence(const struct finding *finding, enum count_trust verdict)
{
	const struct answer *worst = finding_worst_answer(finding);
	double error = worst ? answer_error(worst) : NAN;
	AUTO_FREE char *refusal = text_printable(finding->refusal ?: "");
	if (!worst)
		fputs(refusal, stdout);
	else if (verdict == TRUST_DEAD)
		printf("it opens, but counted nothing");
	else if (verdict == TRUST_BIASED && !(fabs(error) > 0) && worst->counts.deviation == 0)
		printf("it overcounts, as shown below");
	else if (isnan(error))
		printf("no known answer, so judged by repetition alone");
	else if (verdict == TRUST_EXACT)
		printf("right in all %zu runs", worst->counts.count * finding->answers.count);
	else if (error == 0)
		printf("right on average, but not in every run");
	else
		printf("%s too %s of %s%s%s", AMOUNT(fabs(error)), error > 0 ? "many" : "few",
		       AMOUNT(worst->truth), worst->job.name ? " in " : "", worst->job.name ?: "");
}

static void print_verdict(struct audit_table *table, const struct finding *finding)
{
	enum count_trust verdict = finding_verdict(finding);
	if (verdict == TRUST_UNAUDITED)
		return;
	start_row(table, finding);
	printf("%-9s  %-11s  %10s  %10s  ", count_source_name(finding->source),
	       count_trust_name(verdict), SIGNED_PERCENT(finding_bias(finding)),
	       PERCENT(finding_spread(finding)));
	print_evidence(finding, verdict);
	putchar('\n');
}

static void print_overcount(struct audit_table *table, const struct finding *finding)
{
	static const char *const causes[DISTURBANCES] = {
		[BY_PAGE_FAULT] = "page fault",
		[BY_INTERRUPT] = "interrupt",
		[BY_SYSTEM_CALL] = "system call",
	};
	const char *unkept = isnan(finding_bias(finding)) ? "may be a real cost" : "rejected";
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		const struct correction *fit = &finding->corrections[cause];
		if (isnan(fit->each) || fit->each == 0)
			continue;
		start_row(table, finding);
		printf("%-11s  %8s  %9s  %9s  %s\n", causes[cause], AMOUNT(fit->each),
		       AMOUNT(fit->error_before), AMOUNT(fit->error_after),
		       fit->is_kept ? "kept" : unkept);
	}
}

static char *range_of(const struct distribution *values)
{
	if (!values->count || values->least == values->most)
		return xstrdup(AMOUNT(values->least));
	return xasprintf("%s to %s, median %s", AMOUNT(values->least), AMOUNT(values->most),
			 AMOUNT(values->median));
}

static void print_skid(struct audit_table *table, const struct finding *finding)
{
	for (int mode = 0; mode < SAMPLING_MODES; mode++) {
		const struct measured_skid *skid = &finding->skids[mode];
		if (!skid->period)
			continue;
		AUTO_FREE char *overshoot = range_of(&skid->overshoot),
			       *distance = range_of(&skid->distance);
		start_row(table, finding);
		printf("%-7s  %10s  %7zu  %7s  %-28s  %s%s\n", mode == PLAIN ? "plain" : "precise",
		       AMOUNT(skid->period), skid->overshoot.count, PERCENT(skid->missing_share),
		       overshoot, distance, skid->was_throttled ? " (throttled)" : "");
	}
}

static void print_collection(struct audit_table *table, const struct finding *finding)
{
	static const char *const filters[] = { "not at all", "at the interrupt",
					       "at each switch (per task)" };
	VEC_EACH(way, &finding->collections) {
		start_row(table, finding);
		printf("%-25s  %-8s  %11s  %13s\n", filters[way->filtering],
		       way->is_sampled ? "sampling" : "polling",
		       isnan(way->error) ? "not allowed" : SIGNED_PERCENT(way->error),
		       PERCENT(way->mixed_share));
	}
}

static void print_multiplexing(struct audit_table *table, const struct finding *finding)
{
	VEC_EACH(run, &finding->multiplexings) {
		start_row(table, finding);
		printf("%-8s  %6zu  %8s  %10s  %11s\n", run->workload, run->copies,
		       PERCENT(run->running_share), PERCENT(run->mean_error),
		       PERCENT(run->worst_error));
	}
}

static bool has_fit(const finding_vec *findings)
{
	VEC_EACH(finding, findings)
		for (int cause = 0; cause < DISTURBANCES; cause++)
			if (!isnan(finding->corrections[cause].each))
				return true;
	return false;
}

static void print_findings(const finding_vec *findings)
{
	static const struct {
		const char *title, *headings;
		void (*print_rows)(struct audit_table *table, const struct finding *finding);
	} sections[] = {
		{ "Known answers", "source     verdict            bias      spread",
		  print_verdict },
		{ "Overcount, and the mean error on runs that were left out of its fit",
		  "for each        extra        raw  corrected", print_overcount },
		{ "Skid: by how many events a sample is late, and by how many instructions its address",
		  "mode         period  samples  missing  overshoot                     distance",
		  print_skid },
		{ "Collection beside a noisy process",
		  "filtered                   by              error  mixed samples",
		  print_collection },
		{ "Multiplexing", "workload  copies  each ran  mean error  worst error",
		  print_multiplexing },
	};
	int width = strlen("event");
	VEC_EACH(finding, findings) {
		AUTO_FREE char *label = label_of(finding);
		width = MAX(width, (int)MIN(strlen(label), 60));
	}
	bool is_first = true;
	for (size_t i = 0; i < LENGTH(sections); i++) {
		struct audit_table table = { sections[i].title, sections[i].headings, width,
					     is_first };
		VEC_EACH(finding, findings)
			sections[i].print_rows(&table, finding);
		if (sections[i].print_rows == print_overcount && !table.has_rows &&
		    has_fit(findings))
			puts("\nOvercount: none found");
		is_first &= !table.has_rows;
	}
}

static void print_closest(const struct survey *survey, size_t index)
{
	const double *row = &survey->correlations[index * survey->events.count];
	size_t closest = index;
	for (size_t i = 0; i < survey->events.count; i++)
		if (i != index && !isnan(row[i]) &&
		    (closest == index || fabs(row[i]) > fabs(row[closest])))
			closest = i;
	AUTO_FREE char *name = text_printable(survey->events.items[closest].event);
	if (closest != index)
		printf("  %+.2f with %s", row[closest], name);
}

static void print_small_set(const struct survey *survey, int width)
{
	size_t printed = 0;
	for (size_t rank = 1; rank == printed + 1; rank++) {
		VEC_EACH(entry, &survey->events) {
			if (entry->rank != rank)
				continue;
			if (!printed++)
				printf("\nA small set, and the share of all repeatable variation "
				       "that it carries as it grows\n");
			AUTO_FREE char *name = text_printable(entry->event);
			printf("  %-*s  %4s\n", width, name, PERCENT(entry->carried));
		}
	}
	if (!printed)
		puts(survey->slices
			     ? "\nNo event varies alike in each run, so there is no set to choose."
			     : "\nThe program ends too soon to compare events within a run. Give it more work.");
}

static void print_survey(const struct survey *survey)
{
	int width = strlen("event");
	VEC_EACH(entry, &survey->events)
		width = MAX(width, (int)strlen(entry->event));
	printf("%zu runs of %zu group%s", survey->runs, survey->groups,
	       text_plural(survey->groups));
	if (survey->slices)
		printf(", compared over %zu equal slices of %s", survey->slices, survey->axis);
	printf("\n  %-*s  source     group  %17s      spread  closest correlation\n", width,
	       "event", "mean");
	VEC_EACH(entry, &survey->events) {
		AUTO_FREE char *name = text_printable(entry->event);
		printf("  %-*s  %-9s  ", width, name, count_source_name(entry->source));
		if (entry->totals.count)
			printf("%5zu  %17s  %10s", entry->group, AMOUNT(entry->totals.mean),
			       PERCENT(entry->totals.deviation / entry->totals.mean));
		else
			printf("%5s  %17s", "-", "unsupported");
		print_closest(survey, entry - survey->events.items);
		putchar('\n');
	}
	print_small_set(survey, width);
}

static void print_ranking(const separation_vec *ranking)
{
	printf("%12s  %17s  %17s  event\n", "Fisher score", "healthy mean", "abnormal mean");
	VEC_EACH(entry, ranking) {
		AUTO_FREE char *name = text_printable(entry->event);
		bool is_simulated = entry->source &&
				    strcmp(entry->source, count_source_name(SOURCE_SIMULATED)) == 0;
		printf("%12s  %17s  %17s  %s%s\n",
		       isinf(entry->score) ? "infinite" : AMOUNT(entry->score),
		       AMOUNT(entry->healthy.mean), AMOUNT(entry->abnormal.mean), name,
		       is_simulated ? " (simulated)" : "");
	}
}

const struct audit_format audit_text = { print_findings, print_survey, print_ranking };
