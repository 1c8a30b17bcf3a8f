#include "counters/detect/return_report.h"

#include "base/clock.h"
#include "base/json.h"

#include <math.h>

static const char *rule_name(const struct return_rule *rule)
{
	return rule->is_plain ? "plain" : "corrected";
}

static json_t *json_rounded(double count)
{
	return json_number_or_null(round(count));
}

static json_t *json_start(const char *kind, const struct return_rule *rule,
			  enum return_verdict verdict, enum count_source source)
{
	return json_pack("{ss ss ss ss si si}", "kind", kind, "verdict",
			 return_verdict_name(verdict), "source", count_source_name(source), "rule",
			 rule_name(rule), "misses", rule->misses, "within", rule->instructions);
}

static void print_line(FILE *out, json_t *line, json_t *rest)
{
	json_object_update_new(line, rest);
	json_print_new(line, out);
}

static void print_finding_json(FILE *out, const struct return_finding *finding)
{
	const struct return_window *window = finding->window;
	const struct sample *sample = finding->sample;
	int64_t unix_ns = clock_unix_ns(sample->time_ns);
	print_line(out, json_start("finding", finding->rule, window->verdict, finding->source),
		   json_pack("{ss si si so so so so}", "time", text_time(unix_ns).text, "pid",
			     sample->pid, "tid", sample->tid, "frame", json_text(finding->frame),
			     "instructions", json_rounded(window->instructions), "counted",
			     json_rounded(window->counted), "page_faults",
			     json_rounded(window->page_faults)));
}

static void print_finding_text(FILE *out, const struct return_finding *finding)
{
	const struct return_window *window = finding->window;
	AUTO_FREE char *frame = text_printable(finding->frame);
	fprintf(out, "%s by the %s rule: %u mispredicted returns ",
		return_verdict_name(window->verdict), rule_name(finding->rule),
		finding->rule->misses);
	if (isnan(window->instructions))
		fputs("with samples or counts missing", out);
	else if (window->verdict == RETURNS_FLAGGED)
		fprintf(out, "in %s%.0f instructions",
			finding->rule->allowance.skid ? "about " : "", window->instructions);
	else
		fprintf(out, "in about %.0f instructions, but perhaps within %u",
			window->instructions, finding->rule->instructions);
	if (window->page_faults > 0)
		fprintf(out, " (%.0f counted, with %.0f page fault%s)", window->counted,
			window->page_faults, text_plural((uint64_t)window->page_faults));
	fprintf(out, ", ending at %s in thread %d [%s]\n", frame, finding->sample->tid,
		count_source_name(finding->source));
}

void return_report_finding(FILE *out, const struct return_finding *finding, bool as_json)
{
	(as_json ? print_finding_json : print_finding_text)(out, finding);
	fflush(out);
}

static uint64_t all_windows(const struct return_result *result)
{
	return result->windows[RETURNS_CLEAN] + result->windows[RETURNS_UNJUDGED] +
	       result->windows[RETURNS_FLAGGED];
}

static void print_result_json(FILE *out, const struct return_watch *watch,
			      const struct return_result *result, enum count_source source,
			      int program_status)
{
	const struct return_allowance *allowance = &result->rule.allowance;
	print_line(out, json_start("summary", &result->rule, return_result_verdict(result), source),
		   json_pack("{sI sI sI sI sI sI sb sf sf sf si}", "mispredicted_returns",
			     (json_int_t)watch->misses_seen, "windows",
			     (json_int_t)all_windows(result), "flagged_windows",
			     (json_int_t)result->windows[RETURNS_FLAGGED], "unjudged_windows",
			     (json_int_t)result->windows[RETURNS_UNJUDGED], "flagged_episodes",
			     (json_int_t)result->episodes[RETURNS_FLAGGED], "unjudged_episodes",
			     (json_int_t)result->episodes[RETURNS_UNJUDGED], "audited",
			     watch->events->is_audited, "per_page_fault", allowance->per_page_fault,
			     "per_interrupt", allowance->per_interrupt, "skid", allowance->skid,
			     "program_status", program_status));
}

static void print_allowance(FILE *out, const struct return_events *events, enum count_source source)
{
	const struct return_allowance *allowance = &events->allowance;
	if (events->is_audited)
		fprintf(out,
			"As audited, the corrected rule takes off %.3g for each page fault and %.3g for each\n"
			"interrupt, and allows for a skid of %.0f.\n",
			allowance->per_page_fault, allowance->per_interrupt, allowance->skid);
	else
		fprintf(out,
			"The corrected rule assumes %g extra instruction for each page fault, and no skid.\n"
			"Run 'perfguard audit%s to measure them.\n",
			allowance->per_page_fault,
			source == SOURCE_SIMULATED ? " --simulate' with the same --sim- options"
						   : "'");
}

void return_report_summary(FILE *out, const struct return_watch *watch, enum count_source source,
			   int program_status, bool as_json)
{
	if (as_json) {
		VEC_EACH(result, &watch->results)
			print_result_json(out, watch, result, source, program_status);
		return;
	}
	bool corrects = false, flags = false;
	VEC_EACH(result, &watch->results) {
		fprintf(out,
			"%s: %s rule, %u within %u: of %s window%s, %s flagged and %s unjudged [%s]\n",
			return_verdict_name(return_result_verdict(result)),
			rule_name(&result->rule), result->rule.misses, result->rule.instructions,
			COUNT(all_windows(result)), text_plural(all_windows(result)),
			COUNT(result->windows[RETURNS_FLAGGED]),
			COUNT(result->windows[RETURNS_UNJUDGED]), count_source_name(source));
		corrects |= !result->rule.is_plain;
		flags |= result->windows[RETURNS_FLAGGED] > 0;
	}
	if (program_status)
		fprintf(out, "The program ended with status %d.\n", program_status);
	if (corrects)
		print_allowance(out, watch->events, source);
	if (flags)
		fputs("This is a signal, not proof: "
		      "recursion, longjmp, exceptions and coroutines raise it too.\n",
		      out);
}
