// Tables for spreadsheets, as RFC 4180 has them. docs/report.md lists the columns.
#include "base/text.h"
#include "report/hot.h"
#include "report/input/culprits.h"
#include "report/words.h"

#include <inttypes.h>
#include <limits.h>

#define ROW_END "\r\n"

// A spreadsheet would run a cell that starts like a formula, even a quoted one. Where its own
// separator is the semicolon, it starts a new cell after each of those too.
static void put_text(FILE *out, const char *text)
{
	fputc(',', out);
	if (!text)
		return;
	AUTO_FREE char *printable = text_printable(text);
	fputc('"', out);
	for (const char *at = printable; *at; at++) {
		bool may_start_cell = at == printable || at[-1] == ';';
		char first = at[may_start_cell ? strspn(at, " \"") : 0];
		if (may_start_cell && first && strchr("=+-@", first))
			fputc('\'', out);
		if (*at == '"')
			fputc('"', out);
		fputc(*at, out);
	}
	fputc('"', out);
}

static void put_count(FILE *out, bool is_known, uint64_t count)
{
	fputc(',', out);
	if (is_known)
		fprintf(out, "%" PRIu64, count);
}

static void put_ms(FILE *out, int64_t ns)
{
	fputc(',', out);
	if (ns >= 0)
		fprintf(out, "%" PRId64 ".%06" PRId64, ns / NS_PER_MS, ns % NS_PER_MS);
}

static void put_truth(FILE *out, bool is_true)
{
	fputs(is_true ? ",true" : ",false", out);
}

static void start(struct report *report)
{
	fputs("id,store,host,program,time,pid,tid,thread,peer,type,backlog,new_path,"
	      "finished,elapsed_ms,threshold_ms,usual_ms,cause,running_ms,blocked_ms,"
	      "paging_ms,cpu_wait_ms,stopped_ms,blocked_in,blocked_on,waits_for,culprit,"
	      "culprit_key,stack,holder,children,files,hints,"
	      "request,holder_request,queued_ms" ROW_END,
	      report->out);
}

static void put_clues(FILE *out, const struct incident *it)
{
	AUTO_FREE char *holder = words_holder(it), *children = words_children(it),
		       *files = words_files(it), *hints = NULL;
	VEC_EACH(hint, &it->hints) {
		AUTO_FREE char *strings = words_hint(it, hint);
		if (strings)
			text_append(&hints, ", ", strings);
	}
	put_text(out, holder);
	put_text(out, children);
	put_text(out, files);
	put_text(out, hints);
	put_text(out, request_fullest(&it->request));
	put_text(out, request_fullest(&it->holder.request));
	put_ms(out, it->queued_ns);
}

static void add(struct report *report, struct incident **incident)
{
	const struct incident *it = *incident;
	FILE *out = report->out;
	AUTO_FREE char *key = culprit_key(it);
	AUTO_FREE char *culprit = incident_culprit_label(it);
	AUTO_FREE char *stack = words_stack(&it->tree, it->leaf, UINT_MAX, call_tree_label);
	fprintf(out, "%" PRId64, it->id);
	put_text(out, report->origin.store);
	put_text(out, report->origin.host);
	put_text(out, report->origin.program);
	fprintf(out, ",%s,%d,%d", text_time(it->time_ns).text, it->pid, it->tid);
	put_text(out, it->thread);
	put_text(out, it->peer);
	put_text(out, it->type);
	put_truth(out, it->is_backlog);
	put_truth(out, it->new_path);
	put_truth(out, it->finished);
	put_ms(out, it->elapsed_ns);
	put_ms(out, it->threshold_ns);
	put_ms(out, it->usual_ns);
	put_text(out, cause_name(it->cause));
	for (enum cause cause = CAUSE_ON_CPU; cause < CAUSE_COUNT; cause++)
		put_ms(out, it->split_ns[cause]);
	put_text(out, it->blocked_in);
	put_text(out, it->blocked_on);
	put_count(out, report->waits_for, report->waits_for);
	put_text(out, culprit);
	put_text(out, key);
	put_text(out, *stack ? stack : NULL);
	put_clues(out, it);
	fputs(ROW_END, out);
}

static void put_functions(FILE *out, const struct recording *it, size_t top)
{
	AUTO_VEC u32_vec order = hot_rank(it);
	for (size_t i = 0; i < MIN(order.count, top); i++) {
		const struct function_hits *function = &it->functions.items[order.items[i]];
		AUTO_FREE char *label = call_tree_label(&it->names, (int32_t)order.items[i]);
		if (it->id)
			fprintf(out, "%" PRId64, it->id);
		put_text(out, it->command);
		put_text(out, it->event);
		put_text(out, count_source_name(it->source));
		put_text(out, label);
		put_count(out, true, function->self.samples);
		put_count(out, true, function->self.weight);
		put_count(out, it->has_stacks, function->total.samples);
		put_count(out, it->has_stacks, function->total.weight);
		fputs(ROW_END, out);
	}
}

static void print_recordings(struct report *report, const recording_vec *recordings)
{
	fputs("recording,command,event,source,frame,self_samples,self_weight,total_samples,"
	      "total_weight" ROW_END,
	      report->out);
	VEC_EACH(recording, recordings)
		put_functions(report->out, *recording, report->top ?: SIZE_MAX);
}

const struct format csv_format = {
	.name = "csv",
	.start = start,
	.add = add,
	.print_recordings = print_recordings,
	.lacks_provenance = true,
};
