#include "unwind/unwind.h"

#include "base/text.h"
#include "elf/runtime.h"
#include "unwind/cfi.h"

enum {
	MOST_STEPS = 8192, // Those of failed attempts too.
	MOST_SEARCHES = 8, // Within one another.
	SEARCH_BYTES = 16384,
};

struct unwinder {
	struct space *space;
	struct stack *out;
	unsigned steps_left, searches;
	struct stack_memory memory;
};

static bool walk(struct unwinder *unwinder, struct x86_registers registers, bool is_return);

// Whether the word could be where `callee` returns to. The callee is NULL if its code is unknown.
static bool could_return_to(struct unwinder *unwinder, uint64_t word,
			    const struct stack_frame *callee)
{
	struct place place;
	size_t available;
	if (!space_find(unwinder->space, word, &place) || !place.file->image)
		return false;
	const uint8_t *before =
		image_bytes(place.file->image, place.address - X86_CALL_LOOKBACK, &available);
	int32_t distance;
	if (available < X86_CALL_LOOKBACK || x86_call_before(before, &distance) == X86_NO_CALL)
		return false;
	// A call through the PLT or a pointer could have gone anywhere.
	const struct function *target =
		distance ? functions_find(&place.file->functions, place.address + distance) : NULL;
	bool is_known = target && target->is_entry && target->start == place.address + distance &&
			target->size > 16;
	return !is_known || !callee ||
	       (place.file == callee->file && target->start == callee->function);
}

// A blocked thread shows no frame pointer, and generated code has no unwind rules. Then we look up
// the stack for the return address. Old ones lie about there too, so the search starts above what
// the prologue reserves, and a candidate counts only if it unwinds to the start of the thread.
// NOLINTNEXTLINE(misc-no-recursion): MOST_SEARCHES bounds it.
static bool search_caller(struct unwinder *unwinder, const struct stack_frame *frame, uint64_t sp)
{
	const struct function *function = functions_find(&frame->file->functions, frame->address);
	size_t available, reserved = 0, count = unwinder->out->count;
	const uint8_t *code =
		function ? image_bytes(frame->file->image, function->start, &available) : NULL;
	bool has_frame_pointer =
		code && x86_frame_pointer_distance(code, function->size, &reserved);
	uint64_t first = sp + (has_frame_pointer ? reserved + 8 : 0), word;
	if (unwinder->searches == MOST_SEARCHES)
		return false;
	unwinder->searches++;
	for (uint64_t at = first; at < first + SEARCH_BYTES && unwinder->steps_left &&
				  stack_memory_read(&unwinder->memory, at, &word);
	     at += 8) {
		// Just where the prologue says, a call of another function is one that ended in a
		// jump here.
		if (!could_return_to(unwinder, word,
				     has_frame_pointer && at != first ? frame : NULL))
			continue;
		struct x86_registers caller = { 0 };
		x86_set_register(&caller, X86_REG_PC, word);
		x86_set_register(&caller, X86_REG_SP, at + 8);
		if (has_frame_pointer && stack_memory_read(&unwinder->memory, at - 8, &word))
			x86_set_register(&caller, X86_REG_FP, word);
		if (walk(unwinder, caller, true))
			return true;
		unwinder->out->count = count;
	}
	unwinder->searches--;
	return false;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool walk(struct unwinder *unwinder, struct x86_registers registers, bool is_return)
{
	struct stack *out = unwinder->out;
	for (; unwinder->steps_left && out->count < MOST_STACK_FRAMES; unwinder->steps_left--) {
		struct place place;
		// A return address may lie past the end of a function whose last act is a call.
		if (!space_find(unwinder->space, registers.values[X86_REG_PC] - is_return, &place))
			return false;
		const struct function *function =
			functions_find(&place.file->functions, place.address);
		// Code with no file has no functions that we know of, and all counts as one.
		struct stack_frame frame = { place.file,
					     function		 ? function->start
					     : place.file->image ? place.address
								 : 0,
					     place.address };
		if (strcmp(text_base_name(place.file->path), AGENT_FILE) != 0)
			out->frames[out->count++] = frame;
		enum cfi_result result =
			cfi_step(place.file->cfi, place.address, &unwinder->memory, &registers);
		if (result == CFI_OUTERMOST)
			return true;
		if (result == CFI_STUCK) {
			// Within a search, only a missing register is reason to search again.
			bool is_lost = unwinder->searches && function &&
				       (registers.known >> X86_REG_FP & 1);
			return !is_lost &&
			       search_caller(unwinder, &frame, registers.values[X86_REG_SP]);
		}
		is_return = result == CFI_STEPPED;
	}
	return false;
}

void unwind(struct space *space, const struct capture *capture, struct stack *out)
{
	struct unwinder unwinder = { space, out, MOST_STEPS, .memory.capture = capture };
	out->count = 0;
	out->is_whole = walk(&unwinder, capture->registers, false);
}
