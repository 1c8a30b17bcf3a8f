#include "guard/enter/inject/frames.h"

#include "base/map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum {
	RELATIVE_POINTER = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
	WORD = 8,
};

// A table that is being copied to another address.
struct move {
	const uint8_t *old;
	uint8_t *new;
	int64_t distance;
	bool is_fixed; // The file is always loaded at its link-time address.
};

static size_t pointer_size(uint8_t encoding)
{
	static const uint8_t sizes[8] = {
		[DW_EH_PE_absptr] = 8, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8
	};
	return sizes[encoding & 7];
}

// Keeps the pointer's target, and returns what follows it; or NULL if that cannot be done.
static const uint8_t *move_pointer(const struct move *move, const uint8_t *at, const uint8_t *end,
				   uint8_t encoding)
{
	size_t size = pointer_size(encoding);
	uint64_t value = 0;
	if (!size || !at || end - at < (ptrdiff_t)size)
		return NULL;
	uint8_t relative_to = encoding & 0x70;
	if (relative_to != DW_EH_PE_pcrel)
		return relative_to == DW_EH_PE_absptr && move->is_fixed ? at + size : NULL;
	memcpy(&value, at, size);
	if (value) // Zero stands for no pointer.
		value -= move->distance;
	memcpy(move->new + (at - move->old), &value, size);
	return at + size;
}

// What an FDE needs to know of its CIE. It fits a map's value.
union encodings {
	struct {
		bool valid;
		uint8_t pointer, lsda;
	};
	uint64_t packed;
};

static union encodings move_cie(const struct move *move, const Dwarf_CIE *cie)
{
	union encodings found = { .packed = 0 };
	found.lsda = DW_EH_PE_omit;
	const uint8_t *at = cie->augmentation_data;
	const uint8_t *end = at ? at + cie->augmentation_data_size : NULL;
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'z' || *letter == 'S')
			continue;
		if (!at || at >= end || !strchr("RLP", *letter))
			return found;
		uint8_t encoding = *at++;
		if (*letter == 'R')
			found.pointer = encoding;
		else if (*letter == 'L')
			found.lsda = encoding;
		else if (!(at = move_pointer(move, at, end, encoding)))
			return found;
	}
	found.valid = true;
	return found;
}

static bool move_fde(const struct move *move, const Dwarf_FDE *fde, union encodings encodings)
{
	if (!encodings.valid)
		return false;
	const uint8_t *at = move_pointer(move, fde->start, fde->end, encodings.pointer);
	if (!at || encodings.lsda == DW_EH_PE_omit)
		return at != NULL;
	// The function's size comes next, then one byte for the size of the LSDA's pointer.
	size_t skipped = pointer_size(encodings.pointer);
	return fde->end - at > (ptrdiff_t)skipped && at[skipped] < 0x80 &&
	       (!at[skipped] || move_pointer(move, at + skipped + 1, fde->end, encodings.lsda));
}

// Leaves out the terminator.
static bool move_table(const struct image *image, Elf_Data *old, int64_t distance, byte_vec *table)
{
	uint8_t *new = memcpy(vec_extend(table, old->d_size), old->d_buf, old->d_size);
	struct move move = { old->d_buf, new, distance, image->header->e_type == ET_EXEC };
	AUTO_MAP struct map commons = { 0 };
	Dwarf_CFI_Entry entry;
	Dwarf_Off offset = 0;
	for (Dwarf_Off next;
	     dwarf_next_cfi(image->header->e_ident, old, true, offset, &next, &entry) == 0;
	     offset = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			*map_at(&commons, offset) = move_cie(&move, &entry.cie).packed;
			continue;
		}
		union encodings encodings = { .packed = map_get(&commons, entry.fde.CIE_pointer) };
		if (!move_fde(&move, &entry.fde, encodings))
			return false;
	}
	// Anything but zeros after the last entry is something that was not understood.
	for (; table->count > offset; table->count--)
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
		       const uint64_t new_row[2], struct frames *out)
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

	memcpy(vec_extend(&out->index, sizeof(format)), format, sizeof(format));
	put_u32(&out->index, table_address - (out->index_address + sizeof(format)));
	put_u32(&out->index, head.count + 1);
	for (size_t i = 0; i < head.count; i++) {
		memcpy(row, (const char *)old->d_buf + sizeof(head) + i * sizeof(row), sizeof(row));
		put_u32(&out->index, old_address + row[0] - out->index_address);
		put_u32(&out->index, old_address + row[1] + table_distance - out->index_address);
	}
	put_u32(&out->index, new_row[0] - out->index_address);
	put_u32(&out->index, new_row[1] - out->index_address);
	return true;
}

struct error *frames_build(const struct image *image, const struct arch_trampolines *code,
			   uint64_t address, struct frames *out)
{
	uint64_t old_address;
	Elf_Data *old = image_section(image, ".eh_frame", &old_address);
	if (!old || !move_table(image, old, (int64_t)(address - old_address), &out->table))
		return error_new("its .eh_frame is missing, or of a kind that cannot be moved");
	size_t cie = out->table.count;
	put_cie(&out->table);
	const uint64_t row[] = { code->address, address + out->table.count };
	put_fde(&out->table, address, cie, image, code);
	put_u32(&out->table, 0);
	out->index_address = ROUND_UP(address + out->table.count, FRAMES_ALIGNMENT);
	if (!move_index(image, address, (int64_t)(address - old_address), row, out))
		return error_new("its .eh_frame_hdr is of a kind that cannot be moved");
	return NULL;
}

void frames_free(struct frames *frames)
{
	vec_free(&frames->table);
	vec_free(&frames->index);
}
