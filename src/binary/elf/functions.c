#include "binary/elf/functions.h"

#include "arch/machine.h"
#include "base/map.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

// libdw splits the table into entries but leaves their pointers encoded, as it does the LSDA's.
struct eh_reader {
	const uint8_t *at, *end;
	uint64_t address; // Of the byte at `at`.
	bool failed;
	eh_pointer_vec *pointers; // If set, it gets each one that read_pointer reads.
};

static uint64_t read_fixed(struct eh_reader *in, size_t size, bool is_signed)
{
	uint64_t value = 0;
	if (in->failed || in->at > in->end || size > (size_t)(in->end - in->at)) {
		in->failed = true;
		return 0;
	}
	memcpy(&value, in->at, size);
	in->at += size;
	in->address += size;
	unsigned spare = 64 - 8 * size;
	return is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value;
}

static uint8_t read_byte(struct eh_reader *in)
{
	return read_fixed(in, 1, false);
}

static uint64_t read_leb128(struct eh_reader *in, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint8_t byte = read_byte(in);
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift < 57)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	in->failed = true;
	return 0;
}

static uint64_t read_encoded(struct eh_reader *in, uint8_t encoding)
{
	static const uint8_t sizes[8] = { [DW_EH_PE_absptr] = 8,
					  [DW_EH_PE_udata2] = 2,
					  [DW_EH_PE_udata4] = 4,
					  [DW_EH_PE_udata8] = 8 };
	uint64_t base = in->address, value = 0;
	uint8_t format = encoding & 7, relative_to = encoding & 0x70;
	if (format == DW_EH_PE_uleb128)
		value = read_leb128(in, encoding & DW_EH_PE_signed);
	else if (sizes[format])
		value = read_fixed(in, sizes[format], encoding & DW_EH_PE_signed);
	else
		in->failed = true;
	if (relative_to && relative_to != DW_EH_PE_pcrel)
		in->failed = true;
	return value && relative_to ? base + value : value;
}

static uint64_t read_pointer(struct eh_reader *in, uint8_t encoding, bool needs_value)
{
	const uint8_t *at = in->at;
	uint64_t value = read_encoded(in, needs_value ? encoding : encoding & 0x0f);
	if (in->pointers)
		vec_push(in->pointers, { at, in->at - at, encoding });
	return value;
}

// Whether the rules in force at the first instruction are still those of a fresh call.
static bool starts_as_called(struct eh_reader in)
{
	while (in.at < in.end) {
		uint8_t op = read_byte(&in);
		if ((op & 0xc0) == DW_CFA_advance_loc && op != DW_CFA_advance_loc)
			return true;
		if (op >= DW_CFA_advance_loc1 && op <= DW_CFA_advance_loc4)
			return true;
		if (op != DW_CFA_nop)
			return false;
	}
	return true;
}

// What an FDE needs to know of its CIE. It fits a map's value.
union cie_facts {
	struct {
		bool valid, is_understood, has_augmentation, is_plain;
		uint8_t pointer_encoding, lsda_encoding;
	};
	uint64_t packed;
};

static union cie_facts read_cie(const Dwarf_CIE *cie, eh_pointer_vec *pointers)
{
	static const uint8_t plain[] = { ARCH_ENTRY_RULES };
	union cie_facts common = { .packed = 0 };
	common.lsda_encoding = DW_EH_PE_omit;
	common.has_augmentation = cie->augmentation[0] == 'z';
	struct eh_reader rules = { cie->initial_instructions, cie->initial_instructions_end };
	common.is_plain =
		rules.end - rules.at >= (ptrdiff_t)sizeof(plain) &&
		memcmp(rules.at, plain, sizeof(plain)) == 0 &&
		starts_as_called((struct eh_reader){ rules.at + sizeof(plain), rules.end });

	struct eh_reader in = { cie->augmentation_data, cie->augmentation_data,
				.pointers = pointers };
	if (in.at)
		in.end += cie->augmentation_data_size;
	for (const char *letter = cie->augmentation + common.has_augmentation; *letter; letter++) {
		if (*letter == 'R')
			common.pointer_encoding = read_byte(&in);
		else if (*letter == 'L')
			common.lsda_encoding = read_byte(&in);
		else if (*letter == 'P')
			read_pointer(&in, read_byte(&in), false);
		else // Such as 'S', a signal frame.
			common.is_plain = false;
	}
	common.valid = !in.failed;
	common.is_understood =
		common.valid && !cie->augmentation[strspn(cie->augmentation, "zRLPS")];
	return common;
}

static bool read_function(struct eh_reader in, union cie_facts common, struct function *out)
{
	uint64_t start = read_pointer(&in, common.pointer_encoding, true);
	uint64_t size = read_encoded(&in, common.pointer_encoding & 0x0f), lsda = 0;
	uint64_t extra = common.has_augmentation ? read_leb128(&in, false) : 0;
	if (in.failed || size > UINT32_MAX || extra > (size_t)(in.end - in.at))
		return false;
	struct eh_reader rules = { in.at + extra, in.end };
	if (extra && common.lsda_encoding != DW_EH_PE_omit)
		lsda = read_pointer(&in, common.lsda_encoding, true);
	*out = (struct function){ start, size, common.is_plain && starts_as_called(rules), lsda };
	return !in.failed;
}

static void drop_overlaps(function_vec *functions)
{
	size_t kept = 0;
	VEC_EACH(function, functions) {
		struct function *previous = kept ? &functions->items[kept - 1] : NULL;
		if (previous && function->start < previous->start + previous->size)
			previous->is_entry = false;
		else
			functions->items[kept++] = *function;
	}
	functions->count = kept;
}

// Returns where the entries end, or -1 if some entry was not understood.
static ssize_t read_table(const struct image *image, function_vec *functions,
			  eh_pointer_vec *pointers)
{
	bool is_understood = true;
	Dwarf_Off offset = 0;
	AUTO_MAP struct map commons = { 0 };
	uint64_t table_address;
	Elf_Data *table = image_section(image, ".eh_frame", &table_address);
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off next; table && dwarf_next_cfi(image->header->e_ident, table, true, offset,
						     &next, &entry) == 0;
	     offset = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			*map_at(&commons, offset) = read_cie(&entry.cie, pointers).packed;
			continue;
		}
		union cie_facts common = { .packed = map_get(&commons, entry.fde.CIE_pointer) };
		uint64_t address =
			table_address + (entry.fde.start - (const uint8_t *)table->d_buf);
		struct eh_reader in = { entry.fde.start, entry.fde.end, address,
					.pointers = pointers };
		struct function function;
		size_t available;
		bool is_read = common.valid && read_function(in, common, &function);
		is_understood &= is_read && common.is_understood;
		if (is_read && function.size && function.start < INT32_MAX &&
		    image_is_code(image, function.start) &&
		    image_bytes(image, function.start, &available) && function.size <= available)
			vec_push(functions, function);
	}
	return is_understood ? (ssize_t)offset : -1;
}

ssize_t functions_list_pointers(const struct image *image, eh_pointer_vec *pointers)
{
	AUTO_VEC function_vec unused = { 0 };
	return read_table(image, &unused, pointers);
}

function_vec functions_read(const struct image *image)
{
	function_vec functions = { 0 };
	read_table(image, &functions, NULL);
	vec_sort(&functions, compare_u64);
	drop_overlaps(&functions);
	return functions;
}

const struct function *functions_find(const function_vec *functions, uint64_t address)
{
	const struct function *function = vec_find_floor(functions, address);
	return function && address - function->start < function->size ? function : NULL;
}

void functions_add_landing_pads(const struct image *image, const struct function *function,
				u64_vec *pads)
{
	size_t available;
	const uint8_t *lsda =
		function->lsda ? image_bytes(image, function->lsda, &available) : NULL;
	if (!lsda)
		return;
	struct eh_reader in = { lsda, lsda + available, function->lsda };
	uint8_t encoding = read_byte(&in);
	uint64_t base = encoding == DW_EH_PE_omit ? function->start : read_encoded(&in, encoding);
	if (read_byte(&in) != DW_EH_PE_omit)
		read_leb128(&in, false); // Where the table of types lies.
	encoding = read_byte(&in);
	uint64_t size = read_leb128(&in, false);
	in.end = in.at + MIN(size, (size_t)(in.end - in.at));
	// Each entry covers a call, so there are fewer entries than the function has bytes.
	for (uint32_t i = 0; i < function->size && in.at < in.end && !in.failed; i++) {
		read_encoded(&in, encoding); // The start and length of a range of calls.
		read_encoded(&in, encoding);
		uint64_t pad = read_encoded(&in, encoding);
		read_leb128(&in, false); // The action.
		if (pad && !in.failed)
			vec_push(pads, base + pad);
	}
}
