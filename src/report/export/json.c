// One line of JSON for each incident. docs/formats.md lists the keys.
#include "base/json.h"
#include "counters/explain/print.h"
#include "report/anomalies.h"
#include "report/format.h"
#include "report/hot.h"
#include "report/input/culprits.h"
#include "report/work.h"

#include <inttypes.h>

static json_t *label_json(const struct call_tree *tree, int32_t frame)
{
	AUTO_FREE char *label = frame == NO_FRAME ? NULL : call_tree_label(tree, frame);
	return json_text(label);
}

static json_t *stack_json(const struct call_tree *tree, int32_t leaf)
{
	json_t *stack = json_array();
	for (int32_t frame = leaf; frame != NO_FRAME; frame = tree->frames.items[frame].parent)
		json_array_append_new(stack, label_json(tree, frame));
	return stack;
}

static json_t *source_json(struct namer *namer, const struct call_tree *tree, int32_t leaf)
{
	json_t *frames = json_array();
	for (int32_t frame = leaf; frame != NO_FRAME; frame = tree->frames.items[frame].parent) {
		source_vec lines = namer_source(namer, tree, frame);
		json_t *places = json_array();
		VEC_EACH(line, &lines)
			json_array_append_new(places,
					      json_pack("{so so si}", "inlined",
							json_text(line->function), "file",
							json_text(line->file), "line", line->line));
		json_array_append_new(frames, places);
	}
	return frames;
}

// Flat, with indexes, since a deep stack would nest further than many JSON readers allow.
static json_t *tree_json(const struct call_tree *tree)
{
	AUTO_FREE int64_t *totals = call_tree_totals(tree);
	AUTO_FREE json_int_t *places = xcalloc(tree->frames.count, sizeof(*places));
	json_t *nodes = json_array();
	for (size_t i = 0; i < tree->frames.count; i++) {
		const struct frame *frame = &tree->frames.items[i];
		if (!totals[i])
			continue;
		places[i] = (json_int_t)json_array_size(nodes);
		json_array_append_new(
			nodes,
			json_pack("{so so so so si}", "frame", label_json(tree, (int32_t)i),
				  "parent",
				  frame->parent == NO_FRAME ? json_null()
							    : json_integer(places[frame->parent]),
				  "total_ms", json_ms(totals[i]), "self_ms",
				  json_ms(frame->self_ns), "samples", (int)frame->samples));
	}
	return nodes;
}

static json_t *others_json(const struct incident *incident)
{
	json_t *threads = json_array();
	VEC_EACH(other, &incident->others)
		json_array_append_new(threads, json_pack("{si so so}", "tid", other->tid, "thread",
							 json_text(other->name), "stack",
							 stack_json(&incident->tree, other->leaf)));
	return threads;
}

static json_t *holder_json(const struct incident *incident)
{
	const struct holder *holder = &incident->holder;
	if (!holder->pid)
		return json_null();
	return json_pack("{si so so so so so so so}", "pid", holder->pid, "tid",
			 holder->tid ? json_integer(holder->tid) : json_null(), "thread",
			 json_text(holder->thread), "program", json_text(holder->program), "stack",
			 stack_json(&incident->tree, holder->leaf), "peer", json_text(holder->peer),
			 "request", json_text(request_fullest(&holder->request)), "evidence",
			 json_text(holder->evidence));
}

static json_t *children_json(const struct incident *incident)
{
	json_t *children = json_array();
	VEC_EACH(child, &incident->children)
		json_array_append_new(children, json_pack("{si so}", "pid", child->pid, "program",
							  json_text(child->program)));
	return children;
}

static json_t *hints_json(const struct incident *incident)
{
	json_t *hints = json_array();
	VEC_EACH(hint, &incident->hints)
		if (!incident->tree.frames.items[hint->frame].name)
			json_array_append_new(hints,
					      json_pack("{so so}", "frame",
							label_json(&incident->tree, hint->frame),
							"strings", json_texts(&hint->strings)));
	return hints;
}

static json_t *queued_json(const struct incident *incident)
{
	if (!incident->is_backlog)
		return json_null();
	json_t *types = json_array();
	VEC_EACH(queued, &incident->queued)
		json_array_append_new(types,
				      json_pack("{so sI so}", "type", json_text(queued->type),
						"count", (json_int_t)queued->count, "total_ms",
						json_ms(queued->total_ns)));
	return types;
}

static json_t *words_json(const char *text)
{
	if (!text)
		return json_null();
	json_t *words = json_array();
	AUTO_FREE char *copy = xstrdup(text);
	for (char *rest = copy, *word; (word = strsep(&rest, " "));)
		json_array_append_new(words, json_text(word));
	return words;
}

static void add(struct report *report, struct incident **incident)
{
	const struct incident *it = *incident;
	AUTO_FREE char *key = culprit_key(it);
	AUTO_FREE char *kind = it->kind ? xasprintf("%016" PRIx64, it->kind) : NULL;
	const struct json_member fields[] = {
		{ "id", json_integer(it->id) },
		{ "store", json_text(report->origin.store) },
		{ "host", json_text(report->origin.host) },
		{ "program", json_text(report->origin.program) },
		{ "program_id", json_text(report->origin.program_id) },
		{ "time", json_string(text_time(it->time_ns).text) },
		{ "pid", json_integer(it->pid) },
		{ "tid", json_integer(it->tid) },
		{ "thread", json_text(it->thread) },
		{ "peer", json_text(it->peer) },
		{ "request", json_text(request_fullest(&it->request)) },
		{ "verb", json_text(it->request.verb) },
		{ "type", json_text(it->type) },
		{ "kind", json_text(kind) },
		{ "queued", queued_json(it) },
		{ "new_path", json_boolean(it->new_path) },
		{ "elapsed_ms", json_ms(it->elapsed_ns) },
		{ "threshold_ms", json_ms(it->threshold_ns) },
		{ "usual_ms", json_ms(it->usual_ns) },
		{ "finished", json_boolean(it->finished) },
		{ "cause", json_string(cause_name(it->cause)) },
		{ "running_ms", json_ms(it->split_ns[CAUSE_ON_CPU]) },
		{ "blocked_ms", json_ms(it->split_ns[CAUSE_BLOCKED]) },
		{ "paging_ms", json_ms(it->split_ns[CAUSE_PAGING]) },
		{ "cpu_wait_ms", json_ms(it->split_ns[CAUSE_PREEMPTED]) },
		{ "stopped_ms", json_ms(it->split_ns[CAUSE_STOPPED]) },
		{ "queued_ms", json_ms(it->queued_ns) },
		{ "blocked_in", json_text(it->blocked_in) },
		{ "blocked_on", json_text(it->blocked_on) },
		{ "runtime_wait", json_text(it->runtime_wait) },
		{ "wait_channel", json_text(it->wait_channel) },
		{ "kernel_stack", words_json(it->kernel_stack) },
		{ "waits_for", report->waits_for ? json_integer(report->waits_for) : json_null() },
		{ "holder", holder_json(it) },
		{ "no_holder", json_text(it->no_holder) },
		{ "children", children_json(it) },
		{ "files", json_texts(&it->files) },
		{ "hints", hints_json(it) },
		{ "culprit", label_json(&it->tree, it->culprit) },
		{ "culprit_key", json_text(key) },
		{ "stack", stack_json(&it->tree, it->leaf) },
		{ "no_stack", json_text(it->no_stack) },
		{ "first_stack_ms", json_ms(it->first_stack_ns) },
		{ "counters",
		  it->counters.counts.count ? explain_json(&it->counters) : json_null() },
		{ "work", json_text(work_name(work_judge(it))) },
		{ "source", source_json(&report->namer, &it->tree, it->leaf) },
		{ "call_tree", tree_json(&it->tree) },
		{ "other_threads", others_json(it) },
	};
	json_print_new(JSON_OBJECT_OF(fields), report->out);
}

const struct format json_format = {
	.name = "json",
	.add = add,
	.print_recordings = hot_print_json,
	.print_anomalies = anomalies_print_json,
};
