#include "guard/enter/inject/frames.h"

#include "binary/elf/functions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum {
	RELATIVE_POINTER = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
	WORD = 8,
};

// Changes the copy of a pointer so that it keeps its target. False if that cannot be done.
static bool move_pointer(const struct image *image, const struct eh_pointer *pointer,
			 int64_t distance, uint8_t *copy)
{
	uint8_t relative_to = pointer->encoding & 0x70;
	if (pointer->size < sizeof(uint32_t) || (pointer->encoding & 7) == DW_EH_PE_uleb128)
		return false;
	if (relative_to != DW_EH_PE_pcrel)
		return relative_to == DW_EH_PE_absptr && image->header->e_type == ET_EXEC;
	uint64_t value = 0;
	memcpy(&value, pointer->at, pointer->size);
	if (value) // Zero stands for no pointer.
		value -= distance;
	memcpy(copy, &value, pointer->size);
	return true;
}

// Leaves out the terminator.
static bool move_table(const struct image *image, Elf_Data *old, int64_t distance, byte_vec *table)
{
	uint8_t *new = memcpy(vec_extend(table, old->d_size), old->d_buf, old->d_size);
	AUTO_VEC eh_pointer_vec pointers = { 0 };
	ssize_t end = functions_list_pointers(image, &pointers);
	if (end < 0)
		return false;
	VEC_EACH(pointer, &pointers)
		if (!move_pointer(image, pointer, distance,
				  new + (pointer->at - (const uint8_t *)old->d_buf)))
			return false;
	// Anything but zeros after the last entry is something that was not understood.
	for (; table->count > (size_t)end; table->count--)
		if (*vec_last(table))
			return false;
	return true;
}

static void put_u32(byte_vec *out, uint32_t value)
{
	memcpy(vec_extend(out, sizeof(value)), &value, sizeof(value));
}

static void put_uleb128(byte_vec *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		vec_push(out, value | 0x80);
	vec_push(out, value);
}

static void end_entry(byte_vec *table, size_t start)
{
	vec_extend(table, (start - table->count) % WORD); // DW_CFA_nop
	uint32_t length = table->count - start - sizeof(length);
	memcpy(table->items + start, &length, sizeof(length));
}

static void put_cie(byte_vec *table)
{
	static const uint8_t cie[] = {
		[8] = 1, // The version, after the length and the ID.
		'z',
		'R',
		0,
		1,	     // Code advances in bytes,
		0x80 - WORD, // and saved registers lie whole words below the CFA.
		ARCH_REG_PC,
		1,
		RELATIVE_POINTER,
		ARCH_ENTRY_RULES,
	};
	size_t start = table->count;
	memcpy(vec_extend(table, sizeof(cie)), cie, sizeof(cie));
	end_entry(table, start);
}

// The first instructions of a function only ever push, or name another register for the CFA.
static bool put_rules(byte_vec *table, Dwarf_CFI *cfi, const struct arch_unwind_step *step)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Op room[3], *ops;
	size_t count;
	if (!step->origin || dwarf_cfi_addrframe(cfi, step->origin, &frame) != 0 ||
	    dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 || ops->atom != DW_OP_bregx)
		return false;
	vec_push(table, DW_CFA_def_cfa);
	put_uleb128(table, ops->number);
	put_uleb128(table, ops->number2 + (ops->number == ARCH_REG_SP ? step->pushed : 0));
	for (int i = 0; i < ARCH_REG_PC; i++) {
		if (dwarf_frame_register(frame, i, room, &ops, &count) == 0 && count == 2 &&
		    ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst) {
			vec_push(table, DW_CFA_offset + i);
			put_uleb128(table, -ops[1].number / WORD);
		}
	}
	return true;
}

// One FDE covers all of the new code. Each step starts again from the CIE's rules.
static void put_fde(byte_vec *table, uint64_t table_address, size_t cie, const struct image *image,
		    const struct arch_trampolines *code)
{
	size_t start = table->count;
	put_u32(table, 0);
	put_u32(table, table->count - cie);
	put_u32(table, code->address - (table_address + table->count));
	put_u32(table, code->stubs.code.count);
	put_uleb128(table, 0); // No LSDA.
	Dwarf_CFI *cfi = dwarf_getcfi_elf(image->elf);
	VEC_EACH(step, &code->steps) {
		if (step != code->steps.items) {
			vec_push(table, DW_CFA_advance_loc + step->address - step[-1].address);
			vec_push(table, DW_CFA_restore_state);
		}
		vec_push(table, DW_CFA_remember_state);
		if (!put_rules(table, cfi, step)) {
			vec_push(table, DW_CFA_undefined);
			put_uleb128(table, ARCH_REG_PC);
		}
	}
	if (cfi)
		dwarf_cfi_end(cfi);
	end_entry(table, start);
}

// The new code lies above all other, so its row comes last.
static bool move_index(const struct image *image, uint64_t table_address, int64_t table_distance,
		       const uint64_t new_row[2], uint64_t address, byte_vec *index)
{
	static const uint8_t format[] = { 1, RELATIVE_POINTER, DW_EH_PE_udata4,
					  DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	struct {
		uint8_t format[sizeof(format)];
		uint32_t table, count;
	} head;
	uint64_t old_address;
	const Elf_Data *old = image_section(image, ".eh_frame_hdr", &old_address);
	if (!old || old->d_size < sizeof(head))
		return !old && !image_segment(image, PT_GNU_EH_FRAME);
	memcpy(&head, old->d_buf, sizeof(head));
	uint32_t row[2];
	if (memcmp(head.format, format, sizeof(format)) != 0 ||
	    head.count > (old->d_size - sizeof(head)) / sizeof(row))
		return false;

	memcpy(vec_extend(index, sizeof(format)), format, sizeof(format));
	put_u32(index, table_address - (address + sizeof(format)));
	put_u32(index, head.count + 1);
	for (size_t i = 0; i < head.count; i++) {
		memcpy(row, (const char *)old->d_buf + sizeof(head) + i * sizeof(row), sizeof(row));
		put_u32(index, old_address + row[0] - address);
		put_u32(index, old_address + row[1] + table_distance - address);
	}
	put_u32(index, new_row[0] - address);
	put_u32(index, new_row[1] - address);
	return true;
}

struct error *frames_rewrite(struct copy *copy, const struct arch_trampolines *code)
{
	const struct image *image = copy->image;
	AUTO_VEC byte_vec table = { 0 }, index = { 0 };
	uint64_t old_address, address = copy_next_address(copy, WORD);
	Elf_Data *old = image_section(image, ".eh_frame", &old_address);
	if (!old || !move_table(image, old, (int64_t)(address - old_address), &table))
		return error_new("its .eh_frame is missing, or of a kind that cannot be moved");
	size_t cie = table.count;
	put_cie(&table);
	const uint64_t row[] = { code->address, address + table.count };
	put_fde(&table, address, cie, image, code);
	put_u32(&table, 0);
	copy_replace_section(copy, ".eh_frame", WORD, &table);
	if (!move_index(image, address, (int64_t)(address - old_address), row,
			copy_next_address(copy, WORD), &index))
		return error_new("its .eh_frame_hdr is of a kind that cannot be moved");
	copy_replace_section(copy, ".eh_frame_hdr", WORD, &index);
	return NULL;
}
