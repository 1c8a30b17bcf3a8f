#include "binary/runtime/v8/lines.h"

enum { CHUNK_CHARS = 1024, MOST_CHUNKS = 1 << 18, MOST_SCRIPTS = 1 << 13 };
enum { SCRIPT_LINE_OFFSET = 24, SCRIPT_ID = 64 }; // No version publishes these.

uint64_t v8_script_key(const struct v8_heap *heap, uint64_t script)
{
	return hash_mix(hash_mix(0, script), v8_field(heap, script, SCRIPT_ID));
}

// Among the first `count` characters of a chunk.
static uint32_t count_newlines(const struct v8_heap *heap, const struct v8_chars *source,
			       size_t chunk, size_t count)
{
	uint8_t bytes[CHUNK_CHARS * sizeof(uint16_t)];
	size_t width = source->width, size = count * width;
	peek_bytes(heap->memory, source->address + chunk * CHUNK_CHARS * width, bytes, size);
	uint32_t newlines = 0;
	for (size_t i = 0; i < size; i += width)
		newlines += bytes[i] == '\n' && (width == 1 || !bytes[i + 1]);
	return newlines;
}

static u32_vec *counts_of(struct v8_lines *lines, uint64_t key)
{
	if (lines->chunk_count > MOST_CHUNKS || lines->scripts.count > MOST_SCRIPTS)
		v8_lines_free(lines);
	size_t place = map_intern(&lines->places, key, &lines->scripts, { 0 });
	u32_vec *counts = &lines->scripts.items[place];
	if (!counts->count)
		vec_push(counts, 0);
	return counts;
}

int v8_line_at(struct v8_lines *lines, const struct v8_heap *heap, uint64_t script,
	       uint32_t position)
{
	struct v8_chars source;
	size_t chunk = position / CHUNK_CHARS;
	if (!v8_string_chars(heap, v8_field(heap, script, heap->layout.script.source), &source) ||
	    position > source.count || chunk >= MOST_CHUNKS)
		return 0;
	u32_vec *counts = counts_of(lines, v8_script_key(heap, script));
	while (counts->count <= chunk) {
		uint32_t newlines = count_newlines(heap, &source, counts->count - 1, CHUNK_CHARS);
		if (heap->memory->has_failed || !v8_can_spare_reads(heap))
			return V8_LINE_PENDING;
		vec_push(counts, *vec_last(counts) + newlines);
		lines->chunk_count++;
	}
	uint32_t line = 1 + counts->items[chunk] +
			count_newlines(heap, &source, chunk, position % CHUNK_CHARS) +
			(uint32_t)v8_integer(v8_field(heap, script, SCRIPT_LINE_OFFSET));
	return MAX((int)line, 0);
}

void v8_lines_free(struct v8_lines *lines)
{
	VEC_EACH(counts, &lines->scripts)
		vec_free(counts);
	vec_free(&lines->scripts);
	map_free(&lines->places);
	lines->chunk_count = 0;
}
