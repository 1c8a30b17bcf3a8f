#include "report/words.h"

#include "base/text.h"

const char *words_type(const struct incident *incident)
{
	return incident->is_backlog ? "a backlog" : incident->type ?: "a unit of a new kind";
}

char *words_queued(const struct incident *incident, size_t most)
{
	char *text = xstrdup("");
	for (size_t i = 0; i < MIN(incident->queued.count, most); i++) {
		const struct queued *queued = &incident->queued.items[i];
		AUTO_FREE char *before = text;
		text = xasprintf("%s%s%s %s in %s", before, i ? ", " : "", COUNT(queued->count),
				 queued->type ?: "untyped", DURATION((double)queued->total_ns));
	}
	return text;
}

char *words_overrun(const struct incident *incident)
{
	AUTO_FREE char *remark = NULL, *queued = words_queued(incident, 2);
	if (*queued)
		remark = xasprintf("%s; ", queued);
	else if (incident->usual_ns >= 0)
		remark = xasprintf("usually %s, ", DURATION((double)incident->usual_ns));
	return xasprintf("%s %s %s (%slimit %s)", words_type(incident),
			 incident->finished ? "took" : "had not ended after",
			 DURATION((double)incident->elapsed_ns), remark ?: "",
			 DURATION((double)incident->threshold_ns));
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

char *words_cause(const struct incident *incident)
{
	static const char *const phrases[CAUSE_COUNT] = {
		[CAUSE_UNKNOWN] = "for no known cause",
		[CAUSE_ON_CPU] = "on CPU",
		[CAUSE_BLOCKED] = "blocked",
		[CAUSE_PAGING] = "paging",
		[CAUSE_PREEMPTED] = "waiting for a CPU",
		[CAUSE_STOPPED] = "stopped",
	};
	bool has_call = incident->cause == CAUSE_BLOCKED && incident->blocked_in;
	AUTO_FREE char *how = has_call ? xasprintf("blocked on %s", incident->blocked_in)
				       : xstrdup(phrases[incident->cause]);
	if (incident->culprit == NO_FRAME)
		return take(&how);
	AUTO_FREE char *culprit = call_tree_short_label(&incident->tree, incident->culprit);
	int32_t named = words_named_culprit(incident);
	if (named == incident->culprit)
		return xasprintf("%s in %s", how, culprit);
	return xasprintf("%s in %s, under %s", how, culprit,
			 incident->tree.frames.items[named].name);
}

char *words_stack(const struct call_tree *tree, int32_t from, unsigned most)
{
	char *text = xstrdup("");
	for (int32_t frame = from; frame != NO_FRAME && most;
	     frame = tree->frames.items[frame].parent) {
		AUTO_FREE char *label = call_tree_short_label(tree, frame), *before = text;
		text = xasprintf("%s%s%s", before, *before ? " < " : "", label);
		most--;
	}
	return text;
}
