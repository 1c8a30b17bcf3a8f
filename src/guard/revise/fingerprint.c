#include "guard/revise/fingerprint.h"

#include "abi/rules.h"
#include "arch/code.h"
#include "arch/frame.h"
#include "base/map.h"
#include "binary/elf/symtab.h"
#include "guard/revise/match.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

enum {
	MOST_MARKS = 48, // Those with the lowest hashes are a fair sample.
	LEAD_IN_STEPS = 4,
};

struct scanner {
	const struct image *image;
	const function_vec *functions;
	landmark_vec landmarks;
	struct map imports;  // From a word of the global offset table to the hash of its symbol.
	struct map pointers; // From a word that the loader fills in to the address that it gets.
};

// Profiles keep every hash that is made in this file, so none of them may ever change.
static uint32_t hash_text(const char *text, size_t length)
{
	uint64_t hash = length;
	for (size_t i = 0; i < length; i++)
		hash = hash_mix(hash, (unsigned char)text[i]);
	return (uint32_t)hash | 1;
}

// A hash of the constant string at the address, or 0 if there is none.
static uint32_t text_at(const struct image *image, uint64_t address)
{
	enum { SHORTEST = 3, LONGEST = 200 };
	const char *text;
	size_t length = image_text(image, address, LONGEST, &text);
	return length >= SHORTEST ? hash_text(text, length) : 0;
}

static void read_relocations(struct scanner *scanner, const char *section)
{
	Elf_Data *relocations = image_section(scanner->image, section, NULL);
	GElf_Rela entry;
	for (int i = 0; relocations && gelf_getrela(relocations, i, &entry); i++) {
		GElf_Sym symbol = { 0 };
		const char *name =
			image_symbol(scanner->image, (int)GELF_R_SYM(entry.r_info), &symbol);
		if (name && *name && symbol.st_shndx == SHN_UNDEF)
			*map_at(&scanner->imports, entry.r_offset) = hash_text(name, strlen(name));
		else if (symbol.st_value + entry.r_addend)
			*map_at(&scanner->pointers, entry.r_offset) =
				symbol.st_value + entry.r_addend;
	}
}

static const struct function *function_at(const struct scanner *scanner, uint64_t address)
{
	const struct function *function = functions_find(scanner->functions, address);
	return function && function->start == address ? function : NULL;
}

// The word through which the stub at `target` jumps, or 0 if there is no stub.
static uint64_t slot_of_stub(const struct scanner *scanner, uint64_t target)
{
	const struct function *own = function_at(scanner, target);
	if (!image_is_code(scanner->image, target) ||
	    (own && own->is_entry && own->size < ARCH_LONGEST_PLT_ENTRY / 2))
		return 0;
	struct arch_function stub = { .address = target };
	stub.code = image_bytes(scanner->image, target, &stub.room);
	stub.size = MIN(stub.room, ARCH_LONGEST_PLT_ENTRY);
	return stub.code ? arch_plt_slot(&stub) : 0;
}

// What an address stands for, through any stub and table: a function here, or one elsewhere.
static struct landmark_call resolve(const struct scanner *scanner, uint64_t target, bool is_branch)
{
	uint64_t slot = (is_branch ? slot_of_stub(scanner, target) : 0) ?: target;
	uint32_t import = map_get(&scanner->imports, slot);
	if (import)
		return (struct landmark_call){ .import = import };
	const struct function *callee = function_at(scanner, map_get(&scanner->pointers, slot));
	if (!callee)
		callee = function_at(scanner, target);
	return (struct landmark_call){ .callee = callee ? callee->start : 0 };
}

static bool is_address(const struct image *image, uint64_t value)
{
	const Elf64_Phdr *first = image_segment(image, PT_LOAD);
	return image->header->e_type == ET_EXEC && first && value >= first->p_vaddr &&
	       value <= INT32_MAX;
}

// Notes what one instruction refers to, and returns its hash, but for its registers.
static uint64_t take_step(const struct scanner *scanner, struct arch_instruction step,
			  struct landmark *landmark)
{
	enum { SMALLEST_MARK = 0x100 };
	if (is_address(scanner->image, step.constant)) {
		step.target = step.constant;
		step.constant = 0;
	}
	if (is_address(scanner->image, step.displacement))
		step.displacement = 0;
	struct landmark_call call = { 0 };
	uint32_t mark = 0;
	if (step.target) {
		call = resolve(scanner, step.target, step.kind != ARCH_PLAIN);
		bool is_data = !call.import && !call.callee && step.kind == ARCH_PLAIN;
		mark = is_data ? text_at(scanner->image, step.target) : call.import;
	} else if (step.constant >= SMALLEST_MARK && -step.constant >= SMALLEST_MARK) {
		mark = hash_mix(1, step.constant);
	}
	if (mark)
		vec_push(&landmark->marks, mark);
	if (call.callee)
		vec_push(&landmark->callees, call.callee);
	call.returns_to = step.next;
	if (step.kind == ARCH_CALL)
		vec_push(&landmark->calls, call);
	uint64_t hash = hash_mix(hash_mix(1, step.mnemonic), step.constant);
	return hash_mix(hash_mix(hash, step.displacement), mark);
}

static void describe(const struct scanner *scanner, const arch_instruction_vec *steps,
		     struct landmark *landmark)
{
	uint64_t recent[LEAD_IN_STEPS] = { 0 }, sorts[MIX_SIZE] = { 0 }, most = UINT8_MAX;
	VEC_EACH(step, steps) {
		uint64_t hash = take_step(scanner, *step, landmark);
		landmark->shape = hash_mix(hash_mix(landmark->shape, hash), step->registers);
		uint64_t count = ++sorts[hash_mix(1, step->mnemonic) % MIX_SIZE];
		most = MAX(most, count);
		recent[(step - steps->items) % LEAD_IN_STEPS] = hash;
		for (size_t i = 0; step->kind == ARCH_CALL && i < LEAD_IN_STEPS; i++)
			vec_last(&landmark->calls)->lead_in += (uint32_t)recent[i];
	}
	for (size_t i = 0; i < MIX_SIZE; i++)
		landmark->mix[i] = sorts[i] * UINT8_MAX / most;
	u32_vec_make_set(&landmark->callees);
}

// A hash of the text to which the nearest pointer before this word points, or 0.
static uint32_t label_before(const struct scanner *scanner, uint64_t word)
{
	enum { FARTHEST_WORDS = 2 };
	for (uint64_t words = 1; words <= FARTHEST_WORDS; words++) {
		uint64_t target = map_get(&scanner->pointers, word - words * sizeof(uint64_t));
		if (target)
			return function_at(scanner, target) ? 0 : text_at(scanner->image, target);
	}
	return 0;
}

// A handler is often listed in a table, just after the name of its command.
static void add_labels(struct scanner *scanner, uint64_t module_key)
{
	MAP_EACH(pointer, &scanner->pointers) {
		if (pointer->value > INT32_MAX)
			continue;
		struct landmark *handler =
			landmarks_find(&scanner->landmarks, module_key | pointer->value);
		uint32_t label = handler ? label_before(scanner, pointer->key) : 0;
		if (label)
			vec_push(&handler->marks, label);
	}
}

static void note_uniqueness(landmark_vec *landmarks)
{
	AUTO_MAP struct map counts = { 0 };
	VEC_EACH(landmark, landmarks) {
		++*map_at(&counts, match_name_key(landmark));
		++*map_at(&counts, match_shape_key(landmark));
	}
	VEC_EACH(landmark, landmarks) {
		landmark->has_own_name =
			landmark->name && map_get(&counts, match_name_key(landmark)) == 1;
		landmark->has_own_shape = map_get(&counts, match_shape_key(landmark)) == 1;
	}
}

landmark_vec fingerprint_functions(const struct image *image, const function_vec *functions,
				   uint32_t module)
{
	struct scanner scanner = { image, functions };
	read_relocations(&scanner, ".rela.dyn");
	read_relocations(&scanner, ".rela.plt");
	AUTO(symtab_free) struct symtab *names = symtab_load(image, NULL);
	AUTO_VEC arch_instruction_vec steps = { 0 };
	VEC_EACH(function, functions) {
		struct arch_function code = { .address = function->start, .size = function->size };
		code.code = image_bytes(image, function->start, &code.room);
		arch_decode_function(&code, &steps);
		struct location start = { module, function->start };
		describe(&scanner, &steps,
			 vec_push(&scanner.landmarks,
				  { location_key(start), symtab_name(names, function->start),
				    function->size }));
	}
	add_labels(&scanner, location_key((struct location){ module }));
	VEC_EACH(landmark, &scanner.landmarks) {
		u32_vec_make_set(&landmark->marks);
		landmark->marks.count = MIN(landmark->marks.count, MOST_MARKS);
	}
	note_uniqueness(&scanner.landmarks);
	map_free(&scanner.imports);
	map_free(&scanner.pointers);
	return scanner.landmarks;
}

static uint32_t frame_size_at(const struct image *image, Dwarf_CFI *cfi,
			      const struct landmark *landmark, uint64_t address)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Op *rule;
	size_t count, available, below;
	if (dwarf_cfi_addrframe(cfi, address, &frame) < 0 ||
	    dwarf_frame_cfa(frame, &rule, &count) < 0 || count != 1 || rule->atom != DW_OP_bregx)
		return 0;
	if (rule->number == ARCH_REG_SP)
		return rule->number2;
	const uint8_t *code =
		image_bytes(image, location_of_key(landmark->key).address, &available);
	if (rule->number != ARCH_REG_FP ||
	    !arch_frame_pointer_distance(code, landmark->size, &below))
		return 0;
	return rule->number2 + below;
}

void fingerprint_frame_sizes(const struct image *image, struct landmark *landmark)
{
	Dwarf_CFI *cfi = dwarf_getcfi_elf(image->elf);
	VEC_EACH(call, &landmark->calls)
		call->frame_size =
			frame_size_at(image, cfi, landmark, arch_call_site(call->returns_to));
	dwarf_cfi_end(cfi);
}
