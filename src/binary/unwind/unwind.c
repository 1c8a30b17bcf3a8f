#include "binary/unwind/unwind.h"

#include "base/text.h"
#include "binary/elf/system.h"

enum {
	// Searches nest, and so their costs multiply. These two bound the total.
	MOST_STEPS = 8192,
	MOST_WORDS_SEARCHED = 1 << 18,
	MOST_SEARCHES = 8, // Nested.
	SEARCH_BYTES = 16384,
};

struct unwinder {
	struct space *space;
	struct stack *out;
	unsigned steps, words_searched;
	unsigned searches; // Those that are under way.
	struct stack_memory memory;
	const struct stepper *stepper;
};

static bool walk(struct unwinder *unwinder, struct arch_registers registers, bool is_return);

// Whether the word could be where `callee` returns to. The callee is NULL if its code is unknown.
static bool could_return_to(struct unwinder *unwinder, uint64_t word,
			    const struct stack_frame *callee)
{
	struct place place;
	size_t available;
	if (!space_find(unwinder->space, word, &place) || !place.file->image)
		return false;
	const uint8_t *before =
		image_bytes(place.file->image, place.address - ARCH_LONGEST_CALL, &available);
	int32_t distance;
	if (available < ARCH_LONGEST_CALL || arch_call_before(before, &distance) == ARCH_NO_CALL)
		return false;
	// A call through the PLT or a pointer could have gone anywhere.
	const struct function *target =
		distance ? functions_find(&place.file->functions, place.address + distance) : NULL;
	bool is_known = target && target->is_entry && target->start == place.address + distance &&
			target->size > 16;
	return !is_known || !callee ||
	       (place.file == callee->file && target->start == callee->function);
}

// If so, *reserved is how far below it the prologue leaves sp.
static bool keeps_frame_pointer(const struct stack_frame *frame, size_t *reserved)
{
	const struct function *function = functions_find(&frame->file->functions, frame->address);
	if (!function)
		return false;
	size_t available;
	const uint8_t *code = image_bytes(frame->file->image, function->start, &available);
	return code && arch_frame_pointer_distance(code, MIN(function->size, available), reserved);
}

static bool is_over_budget(const struct unwinder *unwinder)
{
	return unwinder->steps >= MOST_STEPS || unwinder->words_searched >= MOST_WORDS_SEARCHED;
}

// A blocked thread shows no frame pointer, and generated code has no unwind rules. Then we look up
// the stack for the return address. Stale ones lie there too, so the search starts above what
// the prologue reserves, and a candidate counts only if it unwinds to the start of the thread.
// NOLINTNEXTLINE(misc-no-recursion): MOST_SEARCHES bounds it.
static bool search_caller(struct unwinder *unwinder, const struct stack_frame *frame, uint64_t sp)
{
	if (unwinder->searches == MOST_SEARCHES)
		return false;
	size_t reserved = 0, count = unwinder->out->count;
	bool has_frame_pointer = keeps_frame_pointer(frame, &reserved);
	uint64_t first = sp + (has_frame_pointer ? reserved + ARCH_SAVED_FP_BELOW : 0);
	unwinder->searches++;
	for (uint64_t at = first; at < first + SEARCH_BYTES && !is_over_budget(unwinder);
	     at += sizeof(at)) {
		uint64_t word;
		if (!stack_memory_read(&unwinder->memory, at, &word))
			break;
		unwinder->words_searched++;
		// At the very place that the prologue gives, accept a call of any function: that
		// one may have reached this by a tail call.
		const struct stack_frame *callee = has_frame_pointer && at != first ? frame : NULL;
		if (!could_return_to(unwinder, word, callee))
			continue;
		struct arch_registers caller = arch_registers_of_caller(word, at);
		if (has_frame_pointer &&
		    stack_memory_read(&unwinder->memory, at - ARCH_SAVED_FP_BELOW, &word))
			arch_set_register(&caller, ARCH_REG_FP, word);
		if (walk(unwinder, caller, true))
			return true;
		unwinder->out->count = count;
	}
	unwinder->searches--;
	return false;
}

// The loader's first instructions have no unwind rules to say that nothing called them.
static bool is_at_entry(const struct place *place)
{
	enum { ENTRY_CODE_BYTES = 64 };
	const struct image *image = place->file->image;
	return image && image->header->e_entry &&
	       place->address - image->header->e_entry < ENTRY_CODE_BYTES;
}

static uint64_t function_start(const struct place *place, const struct function *function)
{
	if (function)
		return function->start;
	if (is_at_entry(place))
		return place->file->image->header->e_entry;
	// Code with no file has no functions that we know of, and all counts as one.
	return place->file->image ? place->address : 0;
}

static struct stack_frame frame_at(const struct place *place, const struct function *function)
{
	return (struct stack_frame){ place->file, function_start(place, function), place->address };
}

// The last resort, for code that has no unwind rules and keeps a frame pointer, such as Go's.
static enum cfi_result follow_frame_pointer(struct unwinder *unwinder,
					    struct arch_registers *registers)
{
	uint64_t at = registers->values[ARCH_REG_FP], saved, return_address;
	struct place place;
	if (!arch_has_register(registers, ARCH_REG_FP) || at < registers->values[ARCH_REG_SP] ||
	    !stack_memory_read(&unwinder->memory, at, &saved) ||
	    !stack_memory_read(&unwinder->memory, at + ARCH_SAVED_FP_BELOW, &return_address) ||
	    !space_find(unwinder->space, return_address, &place))
		return CFI_STUCK;
	*registers = arch_registers_of_caller(return_address, at + ARCH_SAVED_FP_BELOW);
	arch_set_register(registers, ARCH_REG_FP, saved);
	return CFI_STEPPED;
}

static enum step_result offer(struct unwinder *unwinder, struct arch_registers *registers,
			      bool is_return, bool is_stuck)
{
	const struct stepper *stepper = unwinder->stepper;
	struct unwind_step step = { registers, is_return, is_stuck, &unwinder->memory,
				    unwinder->out };
	return stepper ? stepper->step(stepper->context, &step) : STEP_DECLINED;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool walk(struct unwinder *unwinder, struct arch_registers registers, bool is_return)
{
	struct stack *out = unwinder->out;
	while (!is_over_budget(unwinder) && out->count < MOST_STACK_FRAMES) {
		unwinder->steps++;
		enum step_result offered = offer(unwinder, &registers, is_return, false);
		if (offered == STEP_LOST)
			return false;
		if (offered == STEP_TAKEN) {
			is_return = true;
			continue;
		}
		struct place place;
		uint64_t pc = registers.values[ARCH_REG_PC];
		if (!space_find(unwinder->space, is_return ? arch_call_site(pc) : pc, &place))
			return false;
		const struct function *function =
			functions_find(&place.file->functions, place.address);
		struct stack_frame frame = frame_at(&place, function);
		frame.sp = registers.values[ARCH_REG_SP];
		if (strcmp(text_base_name(place.file->path), AGENT_FILE) != 0)
			out->frames[out->count++] = frame;
		if (!function && is_at_entry(&place))
			return true;
		enum cfi_result result =
			cfi_step(place.file->cfi, place.address, &unwinder->memory, &registers);
		if (result == CFI_STUCK &&
		    offer(unwinder, &registers, is_return, true) == STEP_TAKEN)
			result = CFI_STEPPED;
		if (result == CFI_STUCK && !function && !unwinder->searches &&
		    !unwinder->memory.live)
			result = follow_frame_pointer(unwinder, &registers);
		if (result == CFI_OUTERMOST || result == CFI_PAST_COPY)
			return result == CFI_OUTERMOST;
		if (result == CFI_STUCK) {
			// Within a search, only a missing register is reason to search again.
			bool is_lost = unwinder->searches && function &&
				       arch_has_register(&registers, ARCH_REG_FP);
			return !is_lost &&
			       search_caller(unwinder, &frame, registers.values[ARCH_REG_SP]);
		}
		is_return = result == CFI_STEPPED;
	}
	return false;
}

void unwind_from(struct space *space, const struct arch_registers *registers,
		 struct stack_memory memory, const struct stepper *stepper, struct stack *out)
{
	struct unwinder unwinder = { space, out, .memory = memory, .stepper = stepper };
	unwinder.memory.sp = registers->values[ARCH_REG_SP];
	out->count = 0;
	out->is_whole = walk(&unwinder, *registers, false);
}

void unwind_copy(struct space *space, const struct arch_registers *registers, const uint8_t *copy,
		 size_t size, struct stack *out)
{
	unwind_from(space, registers, (struct stack_memory){ .copy = copy, .copy_size = size },
		    NULL, out);
}

bool unwind_frame_at(struct space *space, uint64_t address, struct stack_frame *out)
{
	struct place place;
	if (!space_find(space, address, &place))
		return false;
	*out = frame_at(&place, functions_find(&place.file->functions, place.address));
	return true;
}

void unwind_chain(struct space *space, const uint64_t *chain, size_t length,
		  const struct stepper *stepper, struct stack *out)
{
	struct unwinder unwinder = { space, out, .stepper = stepper };
	size_t done = out->count = 0;
	for (; done < length && out->count < MOST_STACK_FRAMES; done++) {
		struct arch_registers registers = { 0 };
		arch_set_register(&registers, ARCH_REG_PC, chain[done]);
		size_t before = out->count;
		offer(&unwinder, &registers, done > 0, false);
		if (out->count > before)
			continue;
		if (!unwind_frame_at(space, done ? arch_call_site(chain[done]) : chain[0],
				     &out->frames[before]))
			break;
		out->count++;
	}
	out->is_whole = done == length;
}

bool stack_has_script(const struct stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].name)
			return true;
	return false;
}
