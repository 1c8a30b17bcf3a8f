#include "binary/runtime/v8/functions.h"

#include "base/text.h"
#include "binary/runtime/v8/builtins.h"
#include "binary/runtime/v8/maglev.h"

#define ANONYMOUS "(anonymous)"
#define GENERATED_PATH "[generated]"
#define FILE_SCHEME "file://"
enum { MOST_REMEMBERED_FRAMES = 1 << 14 };

uint64_t v8_shared_of(const struct v8_heap *heap, uint64_t function)
{
	if (!v8_is_function(heap, function))
		return 0;
	uint64_t shared = v8_field(heap, function, heap->layout.function.shared);
	return v8_type(heap, shared) == heap->layout.type.shared ? shared : 0;
}

static uint64_t scope_item(const struct v8_heap *heap, uint64_t scope, uint64_t index)
{
	return v8_field(heap, scope + index * V8_WORD, V8_WORD);
}

// A compiled function's names follow those of its variables, and their details, in its ScopeInfo.
static const char *function_name(const struct v8_heap *heap, uint64_t shared)
{
	enum { MOST_LISTED_NAMES = 74, INFERRED_NAME = 2 }; // With more, they are in one table.
	const struct v8_layout *layout = &heap->layout;
	uint64_t scope = v8_field(heap, shared, layout->shared.name);
	if (v8_type(heap, scope) != layout->type.scope)
		return v8_string_text(heap, scope);
	uint64_t locals = (uint32_t)v8_integer(scope_item(heap, scope, layout->scope.local_count));
	uint64_t index = layout->scope.locals + (locals > MOST_LISTED_NAMES ? 1 : locals) + locals;
	const char *name = v8_string_text(heap, scope_item(heap, scope, index));
	return *name ? name : v8_string_text(heap, scope_item(heap, scope, index + INFERRED_NAME));
}

static const char *script_path(const struct v8_heap *heap, uint64_t script)
{
	const char *name = v8_string_text(heap, v8_field(heap, script, heap->layout.script.name));
	if (text_starts_with(name, FILE_SCHEME))
		return name + strlen(FILE_SCHEME);
	// A data: URL is the source itself.
	return *name && !text_starts_with(name, "data:") ? name : GENERATED_PATH;
}

// What eval made has no file to open, so the blame passes to whoever called it.
static enum code_origin origin_of(const char *path)
{
	if (text_starts_with(path, "node:"))
		return ORIGIN_RUNTIME;
	if (strstr(path, "/node_modules/") || text_starts_with(path, "/usr/share/nodejs/") ||
	    strcmp(path, GENERATED_PATH) == 0)
		return ORIGIN_PACKAGE;
	return ORIGIN_APPLICATION;
}

static bool recall(const struct v8 *v8, uint64_t key, struct stack *out)
{
	uint64_t place = map_get(&v8->answers, key);
	for (size_t i = place; i && v8->frames.items[i - 1].file; i++)
		stack_push(out, v8->frames.items[i - 1]);
	return place != 0;
}

static void remember(struct v8 *v8, uint64_t key, const struct stack_frame *frames, size_t count)
{
	if (v8->frames.count > MOST_REMEMBERED_FRAMES) {
		map_free(&v8->answers);
		v8->frames.count = 0;
	}
	*map_at(&v8->answers, key) = v8->frames.count + 1;
	memcpy(vec_extend(&v8->frames, count + 1), frames, count * sizeof(*frames));
}

static bool describe(struct v8 *v8, struct v8_site site, struct stack_frame *out, bool *is_final)
{
	const struct v8_heap *heap = &v8->heap;
	uint64_t script = v8_field(heap, site.shared, heap->layout.shared.script);
	if (v8_type(heap, site.shared) != heap->layout.type.shared ||
	    v8_type(heap, script) != heap->layout.type.script)
		return false;
	const char *name = function_name(heap, site.shared), *path = script_path(heap, script);
	int line = site.position < 0 ? 0 : v8_line_at(&v8->lines, heap, script, site.position);
	if (heap->memory->has_failed)
		return false;
	*is_final &= line != V8_LINE_PENDING;
	*out = runtime_frame(v8->runtime, origin_of(path), path, *name ? name : ANONYMOUS, line);
	return true;
}

static bool push_sites(struct v8 *v8, uint64_t key, const struct v8_site *sites, size_t count,
		       struct stack *out)
{
	struct stack_frame frames[V8_MOST_INLINED];
	bool is_final = true;
	for (size_t i = 0; i < count; i++)
		if (!describe(v8, sites[i], &frames[i], &is_final))
			return false;
	for (size_t i = 0; i < count; i++)
		stack_push(out, frames[i]);
	if (count && is_final)
		remember(v8, key, frames, count);
	return count > 0;
}

bool v8_push_optimized(struct v8 *v8, const struct v8_code *code, struct stack *out)
{
	const struct v8_heap *heap = &v8->heap;
	uint64_t id = v8_array_item(heap, code->deopt_data, heap->layout.deopt.id);
	uint64_t key = hash_mix(hash_mix(hash_mix(0, code->object), id), code->offset);
	if (recall(v8, key, out))
		return true;
	struct v8_site sites[V8_MOST_INLINED];
	heap->memory->has_failed = false;
	size_t count = v8_maglev_sites(heap, code, sites) ?: v8_optimized_sites(heap, code, sites);
	return push_sites(v8, key, sites, count, out);
}

// Another function may come to have the same address, but not the same script and scope as well.
static uint64_t function_key(const struct v8_heap *heap, uint64_t shared)
{
	uint64_t script = v8_script_key(heap, v8_field(heap, shared, heap->layout.shared.script));
	return hash_mix(hash_mix(script, shared), v8_field(heap, shared, heap->layout.shared.name));
}

bool v8_push_unoptimized(struct v8 *v8, uint64_t shared, const struct v8_code *code, int32_t offset,
			 struct stack *out)
{
	const struct v8_heap *heap = &v8->heap;
	bool is_baseline = code->tier == V8_BASELINE;
	uint64_t key = hash_mix(hash_mix(function_key(heap, shared), is_baseline),
				is_baseline ? code->offset : (uint32_t)offset);
	if (recall(v8, key, out))
		return true;
	heap->memory->has_failed = false;
	if (is_baseline)
		offset = v8_baseline_bytecode_offset(heap, code);
	struct v8_site site = { shared,
				v8_bytecode_position(heap, v8_bytecode_of(heap, shared), offset) };
	return push_sites(v8, key, &site, 1, out);
}

bool v8_push_builtin(struct v8 *v8, uint64_t function, struct stack *out)
{
	const struct v8_heap *heap = &v8->heap;
	uint64_t shared = v8_shared_of(heap, function);
	if (!shared || v8_type(heap, v8_field(heap, shared, heap->layout.shared.script)) !=
			       heap->layout.type.oddball)
		return false;
	uint64_t key = function_key(heap, shared);
	if (recall(v8, key, out))
		return true;
	heap->memory->has_failed = false;
	const char *name = function_name(heap, shared);
	if (!*name || heap->memory->has_failed)
		return !heap->memory->has_failed;
	bool is_final = v8_can_spare_reads(heap);
	const char *owner = is_final ? v8_builtin_owner(heap, function) : "";
	if (*owner)
		name = peek_format(heap->memory, "%s.%s", owner, name);
	struct stack_frame frame =
		runtime_frame(v8->runtime, ORIGIN_RUNTIME, BUILTIN_PATH, name, 0);
	stack_push(out, frame);
	if (is_final)
		remember(v8, key, &frame, 1);
	return true;
}
