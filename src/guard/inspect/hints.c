#include "guard/inspect/hints.h"

#include "arch/code.h"
#include "base/text.h"

#include <ctype.h>

enum {
	MOST_FRAMES = 3,
	FARTHEST_CALLER = 6,
	MOST_STRINGS = 6,
	FEWEST_LETTERS = 3,
	LONGEST_STRING = 80,
	LARGEST_FUNCTION = 1 << 16, // An interpreter's loop refers to everything.
};

struct reference {
	uint64_t distance; // From where the frame was sampled.
	const char *text;
	int length;
};

typedef VEC(struct reference) reference_vec;

static bool has_letters(const char *text, size_t length)
{
	size_t letters = 0;
	for (size_t i = 0; i < length; i++)
		letters += isalpha((uint8_t)text[i]) != 0;
	return letters >= FEWEST_LETTERS;
}

// In code that is not position-independent, any constant may be an address.
static void add_if_string(const struct mapped_file *file, uint64_t address, uint64_t distance,
			  reference_vec *references)
{
	const char *text;
	size_t length = address && !functions_find(&file->functions, address)
				? image_text(file->image, address, LONGEST_STRING, &text)
				: 0;
	while (length && isspace((uint8_t)text[length - 1]))
		length--;
	if (length && has_letters(text, length))
		vec_push(references, { distance, text, (int)length });
}

static reference_vec find_references(const struct mapped_file *file, const struct frame *frame)
{
	reference_vec references = { 0 };
	const struct function *function = functions_find(&file->functions, frame->function);
	if (!function || function->size > LARGEST_FUNCTION)
		return references;
	struct arch_function code = { .address = function->start };
	code.code = image_bytes(file->image, function->start, &code.room);
	code.size = code.code ? MIN(function->size, code.room) : 0;
	AUTO_VEC arch_instruction_vec instructions = { 0 };
	arch_decode_function(&code, &instructions);
	bool is_fixed = file->image->header->e_type == ET_EXEC;
	VEC_EACH(it, &instructions)
		if (it->kind == ARCH_PLAIN)
			add_if_string(file,
				      it->target
					      ?: is_fixed ? it->constant
							  : 0,
				      MAX(it->next, frame->address) - MIN(it->next, frame->address),
				      &references);
	return references;
}

static int nearest_first(const void *left, const void *right)
{
	const struct reference *a = left, *b = right;
	return COMPARE(a->distance, b->distance);
}

static void add_hint(struct incident *incident, const file_vec *files, int32_t index)
{
	const struct frame *frame = &incident->tree.frames.items[index];
	const struct mapped_file *file = files->items[frame->module];
	if (frame->name || !file->image || file->is_system || incident->hints.count == MOST_FRAMES)
		return;
	AUTO_VEC reference_vec references = find_references(file, frame);
	vec_sort(&references, nearest_first);
	struct hint hint = { index };
	VEC_EACH(reference, &references) {
		AUTO_FREE char *text = xasprintf("%.*s", reference->length, reference->text);
		if (hint.strings.count < MOST_STRINGS &&
		    text_index(text, (const char *const *)hint.strings.items, hint.strings.count,
			       strcmp) < 0)
			vec_push(&hint.strings, take(&text));
	}
	if (hint.strings.count)
		vec_push(&incident->hints, hint);
}

void hints_add(struct incident *incident, const file_vec *files)
{
	const struct frame *frames = incident->tree.frames.items;
	if (incident->culprit == NO_FRAME || frames[incident->culprit].name)
		return;
	// Past a caller that has a name, a hint adds little.
	int32_t frame = incident->culprit;
	for (int i = 0; i <= FARTHEST_CALLER && frame != NO_FRAME && !frames[frame].name; i++) {
		add_hint(incident, files, frame);
		frame = frames[frame].parent;
	}
}
