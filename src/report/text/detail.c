// One incident in full, for people.
#include "base/text.h"
#include "counters/explain/diagnosis.h"
#include "report/brief.h"
#include "report/text/text.h"
#include "report/words.h"
#include "report/work.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

enum { MOST_CALLERS = 12, HOLDER_FRAMES = 8, SHORTEST_FOLD = 3, END_FRAMES = 6 };
#define LEAST_SHARE 0.05

// Unless the headline has said all of it.
static void print_request(struct report *report, const struct request *request, enum detail detail)
{
	AUTO_FREE char *headline = words_request(request);
	if (request->verb && (!headline || strcmp(headline, request_fullest(request)) != 0))
		fprintf(report->out, "   request: %s\n", request_fullest(request));
	if (headline && !request->line && detail != DETAIL_REDACTED && !report->has_told_levels) {
		fputs("            only the verb was kept; --requests=shape or text keeps more\n",
		      report->out);
		report->has_told_levels = true;
	}
}

static void print_split(FILE *out, const struct incident *incident)
{
	static const char *const phrases[CAUSE_COUNT] = {
		[CAUSE_ON_CPU] = "running",  [CAUSE_BLOCKED] = "blocked",
		[CAUSE_PAGING] = "paging",   [CAUSE_PREEMPTED] = "waiting for a CPU",
		[CAUSE_STOPPED] = "stopped",
	};
	const char *before = "   time:    ";
	for (enum cause cause = CAUSE_ON_CPU; cause < CAUSE_COUNT; cause++) {
		if (incident->split_ns[cause] > incident->elapsed_ns / 200) {
			fprintf(out, "%s%s %s", before, DURATION((double)incident->split_ns[cause]),
				phrases[cause]);
			before = ", ";
		}
	}
	if (incident->queued_ns > incident->elapsed_ns / 200) {
		fprintf(out, "%s%s queued behind other work", before,
			DURATION((double)incident->queued_ns));
		before = ", ";
	}
	if (*before == ',')
		fputc('\n', out);
}

static const char *kind_of_file(const char *name)
{
	if (!name)
		return NULL;
	if (text_starts_with(name, "anon_inode:"))
		return name;
	if (name[0] == '/')
		return "a file";
	return text_starts_with(name, "pipe:") ? "a pipe" : "a socket";
}

static void print_wait(FILE *out, const struct incident *incident, const char *blocked_on)
{
	if (incident_spans_turns(incident) && blocked_on)
		fprintf(out, "   wait:    for %s\n", blocked_on);
	if (incident->cause != CAUSE_BLOCKED || !incident->blocked_in)
		return;
	fprintf(out, "   wait:    %s", incident->blocked_in);
	if (blocked_on)
		fprintf(out, " on %s", blocked_on);
	if (incident->runtime_wait)
		fprintf(out, " for %s", incident->runtime_wait);
	if (incident->wait_channel)
		fprintf(out, ", in the kernel's %s", incident->wait_channel);
	fputc('\n', out);
}

// Beneath a script, the runtime's own frames would fill a short line.
static int32_t skip_to_script(const struct call_tree *tree, int32_t leaf)
{
	for (int32_t frame = leaf; frame != NO_FRAME; frame = tree->frames.items[frame].parent)
		if (tree->frames.items[frame].line)
			return frame;
	return leaf;
}

// Names tell more than offsets, so only the first of a run of nameless frames is shown.
static char *brief_stack(const struct call_tree *tree, int32_t leaf)
{
	char *text = NULL;
	unsigned named = 0;
	bool is_in_run = false;
	for (int32_t frame = leaf; frame != NO_FRAME && named < HOLDER_FRAMES;
	     frame = tree->frames.items[frame].parent) {
		bool has_name = tree->frames.items[frame].name;
		AUTO_FREE char *label = words_frame(tree, frame);
		int32_t parent = tree->frames.items[frame].parent;
		bool starts_run = !has_name && !is_in_run && parent != NO_FRAME &&
				  !tree->frames.items[parent].name;
		if (has_name || !is_in_run)
			text_append(&text, " < ", label);
		if (starts_run)
			text_append(&text, " < ", "...");
		is_in_run = !has_name;
		named += has_name;
	}
	return text;
}

static void print_holder(FILE *out, const struct incident *incident, enum detail detail)
{
	const struct holder *holder = &incident->holder;
	AUTO_FREE char *who = words_holder(incident);
	if (incident->no_holder)
		fprintf(out, "   holder:  unknown: %s\n", incident->no_holder);
	if (!who)
		return;
	fprintf(out, "   holder:  %s", who);
	if (holder->peer && detail != DETAIL_REDACTED)
		fprintf(out, ", serving %s", holder->peer);
	fprintf(out, ": %s\n", holder->evidence);
	if (holder->request.verb)
		fprintf(out, "            its latest request: %s\n",
			request_fullest(&holder->request));
	AUTO_FREE char *stack =
		detail == DETAIL_BRIEF
			? brief_stack(&incident->tree,
				      skip_to_script(&incident->tree, holder->leaf))
			: words_stack(&incident->tree, holder->leaf, UINT_MAX, words_frame);
	if (holder->leaf != NO_FRAME)
		fprintf(out, "            %s\n", stack);
}

static void print_doings(FILE *out, const struct incident *incident, enum detail detail)
{
	AUTO_FREE char *children = words_children(incident), *files = words_files(incident);
	if (children)
		fprintf(out, "   ran:     %s\n", children);
	if (files && detail != DETAIL_REDACTED)
		fprintf(out, "   files:   %s\n", files);
}

static bool is_amount(double value)
{
	return value >= 0 && value < (double)INT64_MAX;
}

static void print_count(FILE *out, const struct count *count)
{
	fprintf(out, "%s %s", COUNT((uint64_t)count->value), count->event);
	if (count->state == COUNT_SCALED)
		fputs(" (scaled)", out);
	if (count->trust == TRUST_NOISY || count->trust == TRUST_DEAD)
		fprintf(out, " (audited: %s)", count_trust_name(count->trust));
	if (is_amount(count->corrected))
		fprintf(out, " (corrected: %s)", COUNT((uint64_t)count->corrected));
}

static void print_counters(FILE *out, const struct incident *incident)
{
	const struct count_block *block = &incident->counters;
	if (!block->counts.count)
		return;
	fprintf(out, "   counts:  in %s", DURATION(block->elapsed_s * NS_PER_S));
	VEC_EACH(count, &block->counts) {
		if (is_amount(count->value)) {
			fputs(", ", out);
			print_count(out, count);
		}
	}
	fputc('\n', out);
	CLEANUP(diagnosis_clear) struct diagnosis diagnosis = diagnosis_of(block);
	if (isnan(diagnosis.ipc))
		return;
	static const char *const phrases[] = {
		[WORK_UNKNOWN] = "",
		[WORK_MORE] = "more work than usual, at ",
		[WORK_SLOWER] = "much the same work as usual, done more slowly, at ",
	};
	fprintf(out, "            %s%.2f instructions a cycle", phrases[work_judge(incident)],
		diagnosis.ipc);
	if (diagnosis.verdict != BOTTLENECK_UNKNOWN)
		fprintf(out, " (%s)", bottleneck_name(diagnosis.verdict));
	fputc('\n', out);
}

static void print_name(FILE *out, const char *name, bool is_whole)
{
	AUTO_FREE char *brief = is_whole ? NULL : brief_name(name);
	fputs(brief ?: name, out);
}

static void print_offset(FILE *out, const struct frame *frame)
{
	// A piece that the compiler set aside may lie before its function.
	if (frame->address < frame->function)
		fprintf(out, "-0x%" PRIx64, frame->function - frame->address);
	else
		fprintf(out, "+0x%" PRIx64, frame->address - frame->function);
	fprintf(out, " [0x%" PRIx64 "]", frame->address);
}

static void print_place(FILE *out, const struct source_line *place)
{
	fprintf(out, "  %s:%d", text_base_name(place->file), place->line);
}

// The caller's, or NULL.
static char *hint_of(const struct incident *incident, int32_t frame)
{
	VEC_EACH(hint, &incident->hints)
		if (hint->frame == frame)
			return words_hint(incident, hint);
	return NULL;
}

static void print_frame(struct report *report, const struct incident *incident, int32_t frame,
			double share, bool is_whole)
{
	FILE *out = report->out;
	const struct call_tree *tree = &incident->tree;
	source_vec lines = namer_source(&report->namer, tree, frame);
	VEC_EACH(line, &lines) {
		if (!line->function)
			continue;
		fputs("            (inlined) ", out);
		print_name(out, line->function, is_whole);
		print_place(out, line);
		fputc('\n', out);
	}
	AUTO_FREE char *label = call_tree_label(tree, frame);
	bool is_culprit = frame == incident->culprit;
	fprintf(out, "   %4.0f%%  %c %s", 100 * share, is_culprit ? '>' : ' ',
		is_culprit ? ALARMING(report) : "");
	print_name(out, label, is_whole);
	fputs(is_culprit ? PLAIN(report) : "", out);
	const struct frame *it = &tree->frames.items[frame];
	if (is_whole && !it->line)
		print_offset(out, it);
	if (it->line > 0)
		fprintf(out, "  line %d", it->line);
	else if (lines.count)
		print_place(out, vec_last(&lines));
	fputc('\n', out);
	AUTO_FREE char *hint = hint_of(incident, frame);
	if (hint)
		fprintf(out, "              hint: it refers to %s\n", hint);
}

static bool is_on_stack(const struct incident *incident, int32_t wanted)
{
	int32_t frame = incident->leaf;
	while (frame > wanted)
		frame = incident->tree.frames.items[frame].parent;
	return frame == wanted;
}

struct branch {
	int32_t frame;
	double share;
};

static int largest_first(const void *left, const void *right)
{
	const struct branch *a = left, *b = right;
	return COMPARE(b->share, a->share) ?: COMPARE(a->frame, b->frame);
}

// Where the rest of the time went: the calls that leave the printed stack.
static void print_branches(FILE *out, const struct incident *incident, const int64_t *totals,
			   double whole)
{
	const struct call_tree *tree = &incident->tree;
	AUTO_VEC VEC(struct branch) branches = { 0 };
	for (int32_t frame = 0; (size_t)frame < tree->frames.count; frame++) {
		int32_t parent = tree->frames.items[frame].parent;
		double share = (double)totals[frame] / whole;
		if (share >= LEAST_SHARE && parent != NO_FRAME && is_on_stack(incident, parent) &&
		    !is_on_stack(incident, frame))
			vec_push(&branches, { frame, share });
	}
	vec_sort(&branches, largest_first);
	VEC_EACH(branch, &branches) {
		AUTO_FREE char *calls = words_stack(tree, branch->frame, 2, words_frame);
		fprintf(out, "   also:    %.0f%% in %s\n", 100 * branch->share, calls);
	}
}

// From this frame outwards, in one module, as long as they tell nothing. *next comes after them.
static int count_nameless(const struct incident *incident, int32_t first, int32_t *next)
{
	const struct frame *frames = incident->tree.frames.items;
	int count = 0;
	for (*next = first; *next != NO_FRAME; *next = frames[*next].parent, count++) {
		AUTO_FREE char *hint = hint_of(incident, *next);
		if (frames[*next].name || frames[*next].module != frames[first].module || hint ||
		    *next == incident->culprit)
			break;
	}
	return count;
}

// From this frame outwards, up to the last few beneath the culprit; or 0 if they are not many.
static int count_deep(const struct incident *incident, int32_t first, int32_t *next)
{
	const struct frame *frames = incident->tree.frames.items;
	int count = -END_FRAMES;
	for (int32_t frame = first; frame > incident->culprit; frame = frames[frame].parent)
		count++;
	*next = first;
	for (int i = 0; i < count; i++)
		*next = frames[*next].parent;
	return count > END_FRAMES ? count : 0;
}

static void print_fold(FILE *out, const struct call_tree *tree, int32_t first, int count)
{
	const char *path = tree->modules.items[tree->frames.items[first].module].path;
	fprintf(out, "            (%d frames of %s that have no names)\n", count,
		text_base_name(path));
}

static void print_stack(struct report *report, const struct incident *incident, bool is_whole)
{
	const struct call_tree *tree = &incident->tree;
	AUTO_FREE int64_t *totals = call_tree_totals(tree);
	double whole = 1;
	VEC_EACH(frame, &tree->frames)
		whole += (double)frame->self_ns;
	fputs("   stack, with each frame's share of the time:\n", report->out);
	int callers = 0, left_out = 0, printed = 0;
	for (int32_t frame = incident->leaf, next; frame != NO_FRAME; frame = next) {
		int deep = is_whole || printed++ != END_FRAMES ? 0
							       : count_deep(incident, frame, &next);
		if (deep) {
			fprintf(report->out, "            (%d more frames)\n", deep);
			continue;
		}
		int run = is_whole ? 0 : count_nameless(incident, frame, &next);
		if (run < SHORTEST_FOLD) {
			run = 1;
			next = tree->frames.items[frame].parent;
		}
		if (!is_whole && frame < incident->culprit && ++callers > MOST_CALLERS)
			left_out += run;
		else if (run > 1)
			print_fold(report->out, tree, frame, run);
		else
			print_frame(report, incident, frame, (double)totals[frame] / whole,
				    is_whole);
	}
	if (left_out)
		fprintf(report->out, "            and %d more; --incident shows them\n", left_out);
	print_branches(report->out, incident, totals, whole);
}

void detail_print_evidence(struct report *report, const struct incident *incident,
			   enum detail detail)
{
	FILE *out = report->out;
	bool is_whole = detail != DETAIL_BRIEF;
	if (incident->new_path)
		fprintf(out, "            this path was never seen in training%s\n",
			incident->type ? " for this type" : "");
	print_request(report, &incident->request, detail);
	AUTO_FREE char *queued = words_queued(incident, SIZE_MAX);
	if (*queued)
		fprintf(out, "   queued:  %s\n", queued);
	print_split(out, incident);
	print_wait(out, incident,
		   detail == DETAIL_REDACTED ? kind_of_file(incident->blocked_on)
					     : incident->blocked_on);
	print_holder(out, incident, detail);
	print_doings(out, incident, detail);
	print_counters(out, incident);
	if (incident->leaf != NO_FRAME)
		print_stack(report, incident, is_whole);
	else if (incident->no_stack)
		fprintf(out, "   no stack: %s\n", incident->no_stack);
	VEC_EACH(other, &incident->others) {
		if (other->tid == incident->holder.tid && incident->holder.leaf != NO_FRAME)
			continue;
		AUTO_FREE char *stack = words_stack(
			&incident->tree,
			is_whole ? other->leaf : skip_to_script(&incident->tree, other->leaf),
			is_whole ? UINT_MAX : 6, words_frame);
		fprintf(out, "   meanwhile, thread %d (%s): %s\n", other->tid, other->name ?: "?",
			stack);
	}
}

void detail_print(struct report *report, const struct incident *incident, uint32_t host_number)
{
	FILE *out = report->out;
	AUTO_FREE char *overrun = words_overrun(incident);
	AUTO_FREE char *id = hosts_cite(&report->hosts, host_number, incident->id);
	fprintf(out, "   worst:   %s\n", overrun);
	fprintf(out, "            incident %s at %s, in process %d, thread %d", id,
		text_time(incident->time_ns).text, incident->pid, incident->tid);
	if (incident->thread)
		fprintf(out, " (%s)", incident->thread);
	if (incident->peer)
		fprintf(out, ", for %s", incident->peer);
	fputc('\n', out);
	detail_print_evidence(report, incident, DETAIL_BRIEF);
}
