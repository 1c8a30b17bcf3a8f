#include "model/store/evidence.h"

#include "base/json.h"

#include <ctype.h>
#include <math.h>

#define TEXT_FIELDS(X) \
	X(thread)      \
	X(peer)        \
	X(blocked_on) X(wait_channel) X(kernel_stack) X(no_stack) X(no_holder) X(runtime_wait)
#define TIME_FIELDS(X) X(usual_ns) X(first_stack_ns) X(queued_ns)

// Keeps any sum over a tree far from overflowing.
#define LONGEST_NS (INT64_C(1) << 50)
#define MOST_FRAMES 8192

static json_t *encode_queued(const struct incident *incident)
{
	json_t *types = json_array();
	VEC_EACH(queued, &incident->queued)
		json_array_append_new(types, json_pack("[oII]", json_text(queued->type),
						       (json_int_t)queued->count,
						       (json_int_t)queued->total_ns));
	return types;
}

static json_t *encode_counters(const struct count_block *block)
{
	json_t *counts = json_array();
	VEC_EACH(count, &block->counts)
		json_array_append_new(counts, json_pack("[siiiooo]", count->event, count->source,
							count->state, count->trust,
							json_number_or_null(count->value),
							json_number_or_null(count->running_share),
							json_number_or_null(count->corrected)));
	return json_pack("{so so}", "elapsed_s", json_number_or_null(block->elapsed_s), "counts",
			 counts);
}

static void encode_request(const struct request *request, json_t *json)
{
	if (request->verb)
		json_object_set_new(json, "verb", json_text(request->verb));
	if (request->line)
		json_object_set_new(json, "request", json_text(request->line));
}

static json_t *encode_holder(const struct holder *holder)
{
	json_t *json =
		json_pack("{si si sI si so so so so}", "pid", holder->pid, "tid", holder->tid,
			  "time_ns", (json_int_t)holder->time_ns, "leaf", holder->leaf, "program",
			  json_text(holder->program), "thread", json_text(holder->thread), "peer",
			  json_text(holder->peer), "evidence", json_text(holder->evidence));
	encode_request(&holder->request, json);
	if (holder->culprit != NO_FRAME)
		json_object_set_new(json, "frame", json_integer(holder->culprit));
	return json;
}

// Takes the list.
static void set_unless_empty(json_t *json, const char *key, json_t *list)
{
	if (json_array_size(list))
		json_object_set(json, key, list);
	json_decref(list);
}

static void encode_clues(const struct incident *incident, json_t *json)
{
	json_t *children = json_array(), *hints = json_array();
	VEC_EACH(child, &incident->children)
		json_array_append_new(children,
				      json_pack("[io]", child->pid, json_text(child->program)));
	VEC_EACH(hint, &incident->hints)
		json_array_append_new(hints,
				      json_pack("[io]", hint->frame, json_texts(&hint->strings)));
	encode_request(&incident->request, json);
	set_unless_empty(json, "children", children);
	set_unless_empty(json, "files", json_texts(&incident->files));
	set_unless_empty(json, "hints", hints);
	if (incident->holder.pid)
		json_object_set_new(json, "holder", encode_holder(&incident->holder));
}

static json_t *encode_frame(const struct frame *frame)
{
	json_t *json =
		json_pack("[iiIIoIi]", frame->parent, (int)frame->module,
			  (json_int_t)frame->function, (json_int_t)frame->address,
			  json_text(frame->name), (json_int_t)frame->self_ns, (int)frame->samples);
	if (frame->line)
		json_array_append_new(json, json_integer(frame->line));
	return json;
}

char *evidence_encode(const struct incident *incident)
{
	json_t *modules = json_array(), *frames = json_array(), *others = json_array(),
	       *split = json_object();
	VEC_EACH(module, &incident->tree.modules)
		json_array_append_new(modules, json_pack("[os]", json_text(module->path),
							 module_id_text(&module->id).text));
	VEC_EACH(frame, &incident->tree.frames)
		json_array_append_new(frames, encode_frame(frame));
	VEC_EACH(other, &incident->others)
		json_array_append_new(others, json_pack("[ioi]", other->tid, json_text(other->name),
							other->leaf));
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		if (incident->split_ns[cause] >= 0)
			json_object_set_new(split, cause_name(cause),
					    json_integer(incident->split_ns[cause]));
	AUTO_JSON json_t *json =
		json_pack("{sb si si so so so so}", "new_path", incident->new_path, "leaf",
			  incident->leaf, "culprit", incident->culprit, "split_ns", split,
			  "modules", modules, "frames", frames, "others", others);
#define X(field)             \
	if (incident->field) \
		json_object_set_new(json, #field, json_text(incident->field));
	TEXT_FIELDS(X)
#undef X
#define X(field) json_object_set_new(json, #field, json_integer(incident->field));
	TIME_FIELDS(X)
#undef X
	if (incident->counters.counts.count)
		json_object_set_new(json, "counters", encode_counters(&incident->counters));
	if (incident->is_bystander)
		json_object_set_new(json, "is_bystander", json_true());
	if (incident->kind)
		json_object_set_new(json, "kind", json_integer((json_int_t)incident->kind));
	if (incident->is_backlog)
		json_object_set_new(json, "queued", encode_queued(incident));
	encode_clues(incident, json);
	return json_dumps(json, JSON_COMPACT);
}

static char *text_of(const json_t *json)
{
	return json_is_string(json) ? text_printable(json_string_value(json)) : NULL;
}

static int64_t time_of(const json_t *json)
{
	return json_is_integer(json) ? MIN(json_integer_value(json), LONGEST_NS) : -1;
}

static bool is_frame(const struct call_tree *tree, int index)
{
	return index >= 0 && (size_t)index < tree->frames.count;
}

static bool decode_tree(const json_t *json, struct call_tree *tree)
{
	size_t i;
	json_t *item, *name;
	json_array_foreach(json_object_get(json, "modules"), i, item) {
		const char *id;
		if (json_unpack(item, "[os]", &name, &id) < 0 || !json_is_string(name))
			return false;
		module_id_parse(id, &vec_push(&tree->modules, { text_of(name) })->id);
	}
	json_array_foreach(json_object_get(json, "frames"), i, item) {
		int parent, module, samples;
		json_int_t function, address, self_ns;
		if (json_unpack(item, "[iiIIoIi]", &parent, &module, &function, &address, &name,
				&self_ns, &samples) < 0 ||
		    i >= MOST_FRAMES || (parent != NO_FRAME && !is_frame(tree, parent)) ||
		    (size_t)module >= tree->modules.count || self_ns < 0 || self_ns >= LONGEST_NS)
			return false;
		vec_push(&tree->frames,
			 { parent, module, function, address, text_of(name), self_ns, samples,
			   (int32_t)json_integer_value(json_array_get(item, 7)) });
	}
	return true;
}

static bool decode_stacks(json_t *json, struct incident *incident)
{
	int leaf, culprit;
	if (!decode_tree(json, &incident->tree) ||
	    json_unpack(json, "{si si}", "leaf", &leaf, "culprit", &culprit) < 0)
		return false;
	if (is_frame(&incident->tree, leaf) && is_frame(&incident->tree, culprit)) {
		incident->leaf = leaf;
		incident->culprit = culprit;
	}
	size_t i;
	json_t *item, *name;
	json_array_foreach(json_object_get(json, "others"), i, item) {
		int tid;
		if (json_unpack(item, "[ioi]", &tid, &name, &leaf) == 0 &&
		    is_frame(&incident->tree, leaf))
			vec_push(&incident->others, { tid, text_of(name), leaf });
	}
	return true;
}

static void decode_queued(const json_t *types, struct incident *incident)
{
	size_t i;
	json_t *item;
	incident->is_backlog = json_is_array(types);
	json_array_foreach(types, i, item)
		vec_push(&incident->queued, { text_of(json_array_get(item, 0)),
					      (uint32_t)json_integer_value(json_array_get(item, 1)),
					      time_of(json_array_get(item, 2)) });
}

static double number_of(const json_t *json)
{
	return json_is_number(json) ? json_number_value(json) : NAN;
}

static void decode_counters(const json_t *json, struct count_block *block)
{
	size_t i;
	json_t *item, *event, *value, *share, *corrected;
	json_array_foreach(json_object_get(json, "counts"), i, item) {
		unsigned source, state, trust;
		if (json_unpack(item, "[oiiiooo]", &event, &source, &state, &trust, &value, &share,
				&corrected) < 0 ||
		    !json_is_string(event) || source > SOURCE_SIMULATED ||
		    state > COUNT_UNSUPPORTED || trust > TRUST_UNSUPPORTED)
			continue;
		AUTO_FREE char *name = text_of(event);
		struct count *count = count_block_add(block, name, source, number_of(value));
		count->state = state;
		count->trust = trust;
		count->running_share = number_of(share);
		count->corrected = number_of(corrected);
	}
	block->elapsed_s = json_number_at(json, "elapsed_s");
}

static string_vec texts_of(const json_t *list)
{
	string_vec texts = { 0 };
	size_t i;
	json_t *item;
	json_array_foreach(list, i, item)
		if (json_is_string(item))
			vec_push(&texts, text_of(item));
	return texts;
}

static struct request decode_request(const json_t *json)
{
	char *verb = text_of(json_object_get(json, "verb"));
	return (struct request){ verb, verb ? text_of(json_object_get(json, "request")) : NULL };
}

static void decode_holder(json_t *json, struct incident *incident)
{
	int pid, tid, leaf;
	json_int_t time_ns;
	json_t *program, *thread, *peer, *evidence, *frame = json_object_get(json, "frame");
	if (json_unpack(json, "{si si sI si so so so so}", "pid", &pid, "tid", &tid, "time_ns",
			&time_ns, "leaf", &leaf, "program", &program, "thread", &thread, "peer",
			&peer, "evidence", &evidence) == 0 &&
	    json_is_string(evidence))
		incident->holder =
			(struct holder){ pid,
					 tid,
					 text_of(program),
					 text_of(thread),
					 text_of(peer),
					 text_of(evidence),
					 time_ns,
					 is_frame(&incident->tree, leaf) ? leaf : NO_FRAME,
					 decode_request(json),
					 frame && is_frame(&incident->tree,
							   (int)json_integer_value(frame))
						 ? (int)json_integer_value(frame)
						 : NO_FRAME };
}

// After the tree, whose frames they name.
static void decode_clues(const json_t *json, struct incident *incident)
{
	size_t i;
	int number;
	json_t *item, *value;
	json_array_foreach(json_object_get(json, "children"), i, item)
		if (json_unpack(item, "[io]", &number, &value) == 0 && json_is_string(value))
			vec_push(&incident->children, { number, text_of(value) });
	json_array_foreach(json_object_get(json, "hints"), i, item)
		if (json_unpack(item, "[io]", &number, &value) == 0 &&
		    is_frame(&incident->tree, number))
			vec_push(&incident->hints, { number, texts_of(value) });
	incident->files = texts_of(json_object_get(json, "files"));
	decode_holder(json_object_get(json, "holder"), incident);
}

bool evidence_decode(const char *text, struct incident *incident)
{
	AUTO_JSON json_t *json = json_loads(text, 0, NULL);
	incident->new_path = json_is_true(json_object_get(json, "new_path"));
	incident->request = decode_request(json);
	incident->is_bystander = json_is_true(json_object_get(json, "is_bystander"));
	incident->kind = json_integer_value(json_object_get(json, "kind"));
#define X(field) incident->field = text_of(json_object_get(json, #field));
	TEXT_FIELDS(X)
#undef X
#define X(field) incident->field = time_of(json_object_get(json, #field));
	TIME_FIELDS(X)
#undef X
	const json_t *split = json_object_get(json, "split_ns");
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		incident->split_ns[cause] = time_of(json_object_get(split, cause_name(cause)));
	decode_queued(json_object_get(json, "queued"), incident);
	decode_counters(json_object_get(json, "counters"), &incident->counters);
	bool has_stacks = decode_stacks(json, incident);
	if (!has_stacks)
		call_tree_free(&incident->tree);
	decode_clues(json, incident);
	return has_stacks;
}

// The rest reads the text in place, since Jansson takes ten times as long.

typedef VEC(const char *) place_vec;

// A quote within a string is escaped, so only a key can match.
static const char *after_key(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	return found ? found + strlen(key) : "";
}

static inline bool skip(const char **at, const char *expected)
{
	bool is_there = strncmp(*at, expected, strlen(expected)) == 0;
	if (is_there)
		*at += strlen(expected);
	return is_there;
}

// And the comma after it.
static bool skim_number(const char **at, int64_t *out)
{
	const char *start = *at;
	*out = strtoll(start, (char **)at, 10);
	return *at != start && skip(at, ",");
}

// From after the opening quote.
static bool skip_string(const char **at)
{
	for (*at += strcspn(*at, "\"\\"); **at == '\\' && (*at)[1]; *at += strcspn(*at, "\"\\"))
		*at += 2;
	return skip(at, "\"");
}

static bool skip_frame(const char **at)
{
	*at += strspn(*at, ",-0123456789");
	if (skip(at, "\"") ? !skip_string(at) : !skip(at, "null"))
		return false;
	*at += strspn(*at, ",-0123456789");
	return skip(at, "]");
}

// Finds where each frame's numbers start, up to the culprit, which is the last.
static bool find_frames(const char *text, place_vec *frames)
{
	const char *at = after_key(text, "\"culprit\":");
	int64_t culprit;
	if (!skim_number(&at, &culprit))
		return false;
	at = after_key(at, "\"frames\":[");
	for (int64_t i = 0; i <= culprit; i++) {
		if ((i && !skip(&at, ",")) || !skip(&at, "["))
			return false;
		vec_push(frames, at);
		if (!skip_frame(&at))
			return false;
	}
	return *at;
}

// From after the opening quote. The result is the caller's, or NULL if the string has an escape.
static char *skim_string(const char *at)
{
	size_t length = strcspn(at, "\"\\");
	AUTO_FREE char *raw = xcalloc(length + 1, 1);
	return at[length] == '"' ? text_printable(memcpy(raw, at, length)) : NULL;
}

static bool skim_module(const char *text, int64_t index, struct frame_module *module)
{
	const char *at = after_key(text, "\"modules\":["), *path = NULL, *id = NULL;
	for (int64_t i = 0; i <= index; i++) {
		if (!skip(&at, i ? "],[\"" : "[\""))
			return false;
		path = at;
		if (!skip_string(&at) || !skip(&at, ",\""))
			return false;
		id = at;
		if (!skip_string(&at))
			return false;
	}
	AUTO_FREE char *digits = id ? skim_string(id) : NULL;
	if (!digits)
		return false;
	module_id_parse(digits, &module->id);
	module->path = skim_string(path);
	return module->path;
}

// Appends the last of the frames, after its callers up to the first that has a name.
static bool skim_stack(const char *text, const place_vec *frames, struct call_tree *tree)
{
	struct skimmed_frame {
		int64_t parent, module, function, address;
		const char *name; // From after its opening quote, or NULL.
	};
	AUTO_VEC VEC(struct skimmed_frame) stack = { 0 }; // The innermost first.
	for (int64_t index = (int64_t)frames->count - 1; index >= 0;) {
		struct skimmed_frame *frame = vec_extend(&stack, 1);
		const char *at = frames->items[index];
		if (!skim_number(&at, &frame->parent) || !skim_number(&at, &frame->module) ||
		    !skim_number(&at, &frame->function) || !skim_number(&at, &frame->address) ||
		    frame->parent >= index)
			return false;
		frame->name = skip(&at, "\"") ? at : NULL;
		index = frame->name ? NO_FRAME : frame->parent;
	}
	for (size_t i = stack.count; i--;) {
		const struct skimmed_frame *frame = &stack.items[i];
		if ((i + 1 == stack.count || frame[1].module != frame->module) &&
		    !skim_module(text, frame->module, vec_extend(&tree->modules, 1)))
			return false;
		char *name = frame->name ? skim_string(frame->name) : NULL;
		if (frame->name && !name)
			return false;
		vec_push(&tree->frames, { (int32_t)tree->frames.count - 1, tree->modules.count - 1,
					  frame->function, frame->address, name });
	}
	return true;
}

bool evidence_skim(const char *text, struct incident *incident)
{
	AUTO_VEC place_vec frames = { 0 };
	bool is_whole = *text && text[strlen(text) - 1] == '}';
	// What such a request waited for stands in for a culprit.
	bool spans_turns = isdigit((uint8_t)*after_key(text, "\"queued_ns\":"));
	if (!is_whole || spans_turns || *after_key(text, "\"runtime_wait\":") ||
	    !find_frames(text, &frames) || !skim_stack(text, &frames, &incident->tree)) {
		call_tree_free(&incident->tree);
		return false;
	}
	incident->leaf = incident->culprit = (int32_t)incident->tree.frames.count - 1;
	incident->is_backlog = *after_key(text, "\"queued\":") == '[';
	return true;
}
