#include "report/words.h"

#include "base/text.h"
#include "binary/runtime/thread.h"
#include "report/brief.h"

enum { LONGEST_REQUEST = 100 };

char *words_request(const struct request *request)
{
	if (!verb_is_known(request->verb))
		return NULL;
	const char *text = request_fullest(request);
	int length = (int)strnlen(text, LONGEST_REQUEST);
	while (length && (text[length] & 0xc0) == 0x80) // Within a character.
		length--;
	return xasprintf("%.*s%s", length, text, text[length] ? "..." : "");
}

static const char *type_phrase(const struct incident *incident)
{
	if (incident->is_backlog)
		return "a backlog";
	return incident->type ?: "a unit of a new kind";
}

char *words_queued(const struct incident *incident, size_t most)
{
	char *text;
	FILE *out = xopen_memstream(&text);
	for (size_t i = 0; i < MIN(incident->queued.count, most); i++) {
		const struct queued *queued = &incident->queued.items[i];
		fprintf(out, "%s%s %s in %s", i ? ", " : "", COUNT(queued->count),
			queued->type ?: "untyped", DURATION((double)queued->total_ns));
	}
	fclose(out);
	return text;
}

char *words_overrun(const struct incident *incident)
{
	AUTO_FREE char *remark = NULL, *queued = words_queued(incident, 2);
	if (*queued)
		remark = xasprintf("%s; ", queued);
	else if (incident->usual_ns >= 0)
		remark = xasprintf("usually %s, ", DURATION((double)incident->usual_ns));
	// The cause is the program's own, but alone it would mislead.
	int64_t wait_ns = incident->split_ns[CAUSE_PREEMPTED];
	AUTO_FREE char *split = NULL;
	if (incident->cause != CAUSE_PREEMPTED && wait_ns > incident->elapsed_ns / 3)
		split = xasprintf(", %s of it waiting for a CPU", DURATION((double)wait_ns));
	AUTO_FREE char *request = words_request(&incident->request), *type = NULL;
	if (request && !incident_spans_turns(incident))
		type = xasprintf("%s: ", type_without_verb(incident->type ?: "a new kind"));
	return xasprintf("%s %s %s%s (%s%slimit %s)", request ?: type_phrase(incident),
			 incident->finished ? "took" : "had not ended after",
			 DURATION((double)incident->elapsed_ns), split ?: "", type ?: "",
			 remark ?: "", DURATION((double)incident->threshold_ns));
}

int32_t words_named_culprit(const struct incident *incident)
{
	const struct frame *frames = incident->tree.frames.items;
	int32_t named = incident->culprit;
	while (named != NO_FRAME && !frames[named].name)
		named = frames[named].parent;
	// In a program with no names at all, libc's start-up code would be the nearest.
	bool is_start_up =
		named != NO_FRAME && text_starts_with(frames[named].name, "__libc_start");
	return named == NO_FRAME || is_start_up ? incident->culprit : named;
}

char *words_frame(const struct call_tree *tree, int32_t frame)
{
	const char *name = tree->frames.items[frame].name;
	return name ? brief_name(name) : call_tree_label(tree, frame);
}

static const char *wait_between_turns(const struct incident *incident)
{
	if (incident->queued_ns > incident->split_ns[CAUSE_BLOCKED])
		return "queued behind other work";
	return incident->blocked_on ? "waiting for a back end" : "waiting between turns";
}

// "validate_name (shop.py:9)"
static char *script_place(const struct call_tree *tree, int32_t index)
{
	const struct frame *frame = &tree->frames.items[index];
	AUTO_FREE char *name = words_frame(tree, index);
	if (frame->line <= 0)
		return take(&name);
	return xasprintf("%s (%s:%d)", name,
			 text_base_name(tree->modules.items[frame->module].path), frame->line);
}

// The call beneath the culprit is shown if it took most of the culprit's time.
static char *script_culprit(const struct incident *incident)
{
	const struct frame *frames = incident->tree.frames.items;
	AUTO_FREE int64_t *totals = call_tree_totals(&incident->tree);
	int32_t callee = NO_FRAME;
	bool collects = false;
	for (int32_t at = incident->leaf; at > incident->culprit; at = frames[at].parent) {
		if (!frames[at].line || !frames[at].name ||
		    strcmp(frames[at].name, UNKNOWN_NAME) == 0 ||
		    2 * totals[at] <= totals[incident->culprit])
			continue;
		if (strcmp(frames[at].name, COLLECTOR_NAME) == 0)
			collects = true;
		else
			callee = at;
	}
	AUTO_FREE char *place = script_place(&incident->tree, incident->culprit);
	AUTO_FREE char *call = callee == NO_FRAME ? NULL : words_frame(&incident->tree, callee);
	return xasprintf("%s%s%s%s", place, call ? ", in " : "", call ?: "",
			 collects ? ", collecting garbage" : "");
}

static char *state_phrase(const struct incident *incident)
{
	static const char *const phrases[CAUSE_COUNT] = {
		[CAUSE_UNKNOWN] = "for no known cause",
		[CAUSE_ON_CPU] = "on CPU",
		[CAUSE_BLOCKED] = "blocked",
		[CAUSE_PAGING] = "paging",
		[CAUSE_PREEMPTED] = "waiting for a CPU",
		[CAUSE_STOPPED] = "stopped",
	};
	if (incident->cause != CAUSE_BLOCKED)
		return xstrdup(phrases[incident->cause]);
	if (incident_spans_turns(incident))
		return xstrdup(wait_between_turns(incident));
	if (incident->runtime_wait)
		return xasprintf("waiting for %s", incident->runtime_wait);
	return incident->blocked_in ? xasprintf("blocked on %s", incident->blocked_in)
				    : xstrdup(phrases[CAUSE_BLOCKED]);
}

// A script's line and callee are of one incident, and may differ among those of one problem.
static char *describe_cause(const struct incident *incident, bool is_in_full)
{
	AUTO_FREE char *how = state_phrase(incident);
	if (incident->culprit == NO_FRAME)
		return take(&how);
	AUTO_FREE char *culprit = is_in_full && incident->tree.frames.items[incident->culprit].line
					  ? script_culprit(incident)
					  : words_frame(&incident->tree, incident->culprit);
	int32_t named = words_named_culprit(incident);
	if (named == incident->culprit)
		return xasprintf("%s in %s", how, culprit);
	AUTO_FREE char *caller = words_frame(&incident->tree, named);
	return xasprintf("%s in %s, under %s", how, culprit, caller);
}

char *words_cause(const struct incident *incident)
{
	return describe_cause(incident, true);
}

char *words_holder(const struct incident *incident)
{
	const struct holder *holder = &incident->holder;
	if (!holder->pid)
		return NULL;
	const char *program = holder->program ?: "?", *thread = holder->thread ?: "?";
	if (holder->pid == incident->pid)
		return holder->tid ? xasprintf("thread %d (%s)", holder->tid, thread)
				   : xstrdup("its own process");
	if (!holder->tid || holder->tid == holder->pid)
		return xasprintf("process %d (%s)", holder->pid, program);
	return xasprintf("thread %d (%s) of process %d (%s)", holder->tid, thread, holder->pid,
			 program);
}

char *words_cause_and_holder(const struct incident *incident)
{
	AUTO_FREE char *cause = words_cause(incident), *holder = words_holder(incident);
	AUTO_FREE char *request = words_request(&incident->holder.request);
	if (incident_spans_turns(incident) && incident->blocked_on)
		return xasprintf("%s (%s)", cause, incident->blocked_on);
	if (!holder)
		return take(&cause);
	int32_t frame = incident->holder.culprit;
	AUTO_FREE char *place = frame == NO_FRAME ? NULL : script_place(&incident->tree, frame);
	return xasprintf("%s, held up by %s%s%s%s%s", cause, holder, place ? " in " : "",
			 place ?: "", request ? ", whose latest request was " : "", request ?: "");
}

char *words_children(const struct incident *incident)
{
	char *text = NULL;
	VEC_EACH(child, &incident->children) {
		AUTO_FREE char *one = xasprintf("%s (%d)", child->program, child->pid);
		text_append(&text, ", ", one);
	}
	return text;
}

char *words_files(const struct incident *incident)
{
	char *text = NULL;
	VEC_EACH(file, &incident->files)
		text_append(&text, ", ", *file);
	return text;
}

char *words_hint(const struct incident *incident, const struct hint *hint)
{
	if (incident->tree.frames.items[hint->frame].name)
		return NULL;
	char *text = NULL;
	VEC_EACH(string, &hint->strings) {
		AUTO_FREE char *quoted = xasprintf("\"%s\"", *string);
		text_append(&text, ", ", quoted);
	}
	return text;
}

char *words_heading(const struct incident *incident)
{
	return incident_blames_culprit(incident) ? describe_cause(incident, false)
						 : state_phrase(incident);
}

uint64_t words_problem(const struct incident *incident)
{
	AUTO_FREE char *heading = words_heading(incident);
	const char *type = incident->is_bystander ? NULL : incident->type;
	return hash_mix_text(hash_mix_text(incident->is_backlog, type ?: ""), heading);
}

char *words_stack(const struct call_tree *tree, int32_t from, unsigned most,
		  char *(*label_of)(const struct call_tree *tree, int32_t frame))
{
	char *text;
	FILE *out = xopen_memstream(&text);
	for (int32_t frame = from; frame != NO_FRAME && most; most--) {
		AUTO_FREE char *name = label_of(tree, frame);
		fprintf(out, "%s%s", frame == from ? "" : " < ", name);
		frame = tree->frames.items[frame].parent;
	}
	fclose(out);
	return text;
}
