#include "guard/enter/inject/copy.h"

#include "arch/machine.h"
#include "base/text.h"

static bool is_inside(uint64_t offset, uint64_t size, uint64_t limit)
{
	return offset <= limit && size <= limit - offset;
}

static bool has_contents(const Elf64_Shdr *section)
{
	return section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS;
}

static const char *name_of(const struct copy *copy, const Elf64_Shdr *section)
{
	return (const char *)copy->names.items + section->sh_name;
}

static bool read_sections(struct copy *copy)
{
	const Elf64_Ehdr *header = &copy->header;
	const struct image *image = copy->image;
	size_t size = header->e_shnum * sizeof(Elf64_Shdr);
	if (header->e_shstrndx >= header->e_shnum || header->e_shnum > SHN_LORESERVE / 2 ||
	    !is_inside(header->e_shoff, size, image->size))
		return false;
	memcpy(vec_extend(&copy->sections, header->e_shnum), image->data + header->e_shoff, size);
	const Elf64_Shdr *names = &copy->sections.items[header->e_shstrndx];
	VEC_EACH(section, &copy->sections)
		if (section->sh_name >= names->sh_size ||
		    (has_contents(section) &&
		     !is_inside(section->sh_offset, section->sh_size, image->size)))
			return false;
	if (names->sh_type != SHT_STRTAB)
		return false;
	memcpy(vec_extend(&copy->names, names->sh_size), image->data + names->sh_offset,
	       names->sh_size);
	return !*vec_last(&copy->names);
}

// Their addresses must ascend, and leave the new segments within a jump's reach.
static bool read_segments(struct copy *copy)
{
	const struct image *image = copy->image;
	memcpy(vec_extend(&copy->segments, image->segment_count), image->segments,
	       image->segment_count * sizeof(Elf64_Phdr));
	uint64_t end = 0;
	VEC_EACH(segment, &copy->segments) {
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_vaddr < end || segment->p_filesz > segment->p_memsz ||
		    !is_inside(segment->p_vaddr, segment->p_memsz,
			       ARCH_JUMP_REACH - MIN(image->size, ARCH_JUMP_REACH / 2)))
			return false;
		end = segment->p_vaddr + segment->p_memsz;
		copy->last_load = segment - copy->segments.items;
	}
	return end && image->segment_count < PN_XNUM / 2;
}

// A program that reads an archive or a signature from the end of its file would no longer find it.
static bool has_trailing_data(const struct copy *copy)
{
	uint64_t end = copy->header.e_shoff + copy->sections.count * sizeof(Elf64_Shdr);
	VEC_EACH(section, &copy->sections)
		if (has_contents(section))
			end = MAX(end, section->sh_offset + section->sh_size);
	VEC_EACH(segment, &copy->segments)
		if (segment->p_type == PT_LOAD)
			end = MAX(end, segment->p_offset + segment->p_filesz);
	for (; end < copy->image->size; end++)
		if (copy->image->data[end])
			return true;
	return false;
}

struct error *copy_open(const struct image *image, struct copy *out)
{
	*out = (struct copy){ .image = image };
	memcpy(&out->header, image->data, sizeof(out->header));
	if (!read_sections(out))
		return error_new("its section headers are missing or damaged");
	if (!read_segments(out))
		return error_new("its segments are out of order, or span nearly 2 GiB or more");
	if (has_trailing_data(out))
		return error_hint(error_new("it has data after its last section"),
				  "Inject it first, and append that data or signature afterwards.");
	memcpy(vec_extend(&out->bytes, image->size), image->data, image->size);
	return NULL;
}

void copy_free(struct copy *copy)
{
	vec_free(&copy->bytes);
	vec_free(&copy->segments);
	vec_free(&copy->sections);
	vec_free(&copy->names);
}

uint8_t *copy_at(struct copy *copy, uint64_t address, size_t size)
{
	size_t available;
	const uint8_t *original = image_bytes(copy->image, address, &available);
	return original && size <= available ? copy->bytes.items + (original - copy->image->data)
					     : NULL;
}

uint64_t copy_find_dynamic(const struct copy *copy, int64_t tag)
{
	const Elf64_Phdr *segment = image_segment(copy->image, PT_DYNAMIC);
	size_t size = 0;
	const uint8_t *entries = segment ? image_bytes(copy->image, segment->p_vaddr, &size) : NULL;
	Elf64_Dyn entry = { .d_tag = DT_NEEDED };
	for (size_t at = 0; at + sizeof(entry) <= size && entry.d_tag != DT_NULL;
	     at += sizeof(entry)) {
		memcpy(&entry, entries + at, sizeof(entry));
		if (entry.d_tag == tag)
			return segment->p_vaddr + at + offsetof(Elf64_Dyn, d_un);
	}
	return 0;
}

// Returns its offset.
static size_t append(struct copy *copy, size_t alignment, const void *contents, size_t size)
{
	size_t offset = ROUND_UP(copy->bytes.count, alignment);
	vec_extend(&copy->bytes, offset + size - copy->bytes.count);
	memcpy(copy->bytes.items + offset, contents, size);
	return offset;
}

uint64_t copy_next_address(const struct copy *copy, size_t alignment)
{
	const Elf64_Phdr *last = &copy->segments.items[copy->last_load];
	return ROUND_UP(last->p_vaddr + last->p_memsz, alignment);
}

uint64_t copy_next_page(const struct copy *copy)
{
	return copy_next_address(copy, ARCH_PAGE_SIZE);
}

void copy_begin_segment(struct copy *copy, uint32_t flags)
{
	uint64_t address = copy_next_page(copy), offset = append(copy, ARCH_PAGE_SIZE, "", 0);
	vec_extend(&copy->segments, 1);
	Elf64_Phdr *place = &copy->segments.items[++copy->last_load];
	memmove(place + 1, place, (vec_last(&copy->segments) - place) * sizeof(*place));
	*place =
		(Elf64_Phdr){ PT_LOAD, flags, offset, address, address, .p_align = ARCH_PAGE_SIZE };
}

// The result has only its place and size filled in.
static Elf64_Shdr extend_segment(struct copy *copy, size_t alignment, const void *contents,
				 size_t size)
{
	Elf64_Shdr place = { .sh_addr = copy_next_address(copy, alignment), .sh_size = size };
	place.sh_offset = append(copy, alignment, contents, size);
	Elf64_Phdr *last = &copy->segments.items[copy->last_load];
	last->p_filesz = last->p_memsz = copy->bytes.count - last->p_offset;
	return place;
}

void copy_add_section(struct copy *copy, const char *name, uint32_t type, size_t alignment,
		      const void *contents, size_t size)
{
	Elf64_Shdr section = extend_segment(copy, alignment, contents, size);
	bool is_code = copy->segments.items[copy->last_load].p_flags & PF_X;
	section.sh_name = copy->names.count;
	section.sh_type = type;
	section.sh_flags = SHF_ALLOC | (is_code ? SHF_EXECINSTR : 0);
	section.sh_addralign = alignment;
	vec_push(&copy->sections, section);
	memcpy(vec_extend(&copy->names, strlen(name) + 1), name, strlen(name) + 1);
	if (type == SHT_NOTE)
		vec_push(&copy->segments, { PT_NOTE, PF_R, section.sh_offset, section.sh_addr,
					    section.sh_addr, size, size, alignment });
}

static void shift_symbols(struct copy *copy, size_t section, int64_t distance)
{
	VEC_EACH(table, &copy->sections) {
		Elf64_Sym symbol;
		if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM)
			continue;
		for (size_t at = 0; at + sizeof(symbol) <= table->sh_size; at += sizeof(symbol)) {
			uint8_t *entry = copy->bytes.items + table->sh_offset + at;
			memcpy(&symbol, entry, sizeof(symbol));
			// __ehdr_start belongs to the first section, but lies before it.
			const Elf64_Shdr *owner = &copy->sections.items[section];
			if (symbol.st_shndx == section &&
			    symbol.st_value - owner->sh_addr <= owner->sh_size)
				symbol.st_value += distance;
			memcpy(entry, &symbol, sizeof(symbol));
		}
	}
}

// The dynamic tag by which the loader finds a table of this type, or 0.
static int64_t tag_of(const Elf64_Shdr *section)
{
	static const struct {
		uint32_t type;
		int64_t tag;
	} tables[] = {
		{ SHT_GNU_HASH, DT_GNU_HASH }, { SHT_HASH, DT_HASH },
		{ SHT_DYNSYM, DT_SYMTAB },     { SHT_STRTAB, DT_STRTAB },
		{ SHT_GNU_versym, DT_VERSYM }, { SHT_GNU_verneed, DT_VERNEED },
		{ SHT_GNU_verdef, DT_VERDEF },
	};
	for (size_t i = 0; i < LENGTH(tables); i++)
		if (tables[i].type == section->sh_type)
			return tables[i].tag;
	return 0;
}

// Whether a segment of this type, if it starts where the section does, stands for the section.
static bool may_follow(const Elf64_Phdr *segment, const Elf64_Shdr *section)
{
	if (section->sh_type == SHT_NOTE)
		return segment->p_type == PT_NOTE || segment->p_type == PT_GNU_PROPERTY;
	return segment->p_type == PT_INTERP || segment->p_type == PT_GNU_EH_FRAME;
}

// Updates the segments, tags and symbols that point at the section. Its contents are already there.
static void move_section(struct copy *copy, Elf64_Shdr *section, Elf64_Shdr place)
{
	VEC_EACH(segment, &copy->segments) {
		if (!may_follow(segment, section) || segment->p_vaddr != section->sh_addr)
			continue;
		segment->p_vaddr = segment->p_paddr = place.sh_addr;
		segment->p_offset = place.sh_offset;
		segment->p_memsz += place.sh_size - section->sh_size;
		segment->p_filesz = segment->p_memsz;
	}
	uint64_t value = tag_of(section) ? copy_find_dynamic(copy, tag_of(section)) : 0;
	uint8_t *pointer = value ? copy_at(copy, value, sizeof(place.sh_addr)) : NULL;
	if (pointer)
		memcpy(pointer, &place.sh_addr, sizeof(place.sh_addr));
	section->sh_offset = place.sh_offset;
	section->sh_size = place.sh_size;
	shift_symbols(copy, section - copy->sections.items,
		      (int64_t)(place.sh_addr - section->sh_addr));
	section->sh_addr = place.sh_addr;
}

void copy_replace_section(struct copy *copy, const char *name, size_t alignment,
			  const byte_vec *contents)
{
	VEC_EACH(section, &copy->sections) {
		if (contents->count && strcmp(name_of(copy, section), name) == 0) {
			move_section(
				copy, section,
				extend_segment(copy, alignment, contents->items, contents->count));
			return;
		}
	}
}

// The section that comes first in the file among those from `start` to `end`, or NULL.
static Elf64_Shdr *first_between(struct copy *copy, uint64_t start, uint64_t end)
{
	Elf64_Shdr *first = NULL;
	VEC_EACH(section, &copy->sections)
		if (has_contents(section) && section->sh_size && section->sh_offset >= start &&
		    section->sh_offset < (first ? first->sh_offset : end))
			first = section;
	return first;
}

static void evict(struct copy *copy, Elf64_Shdr *section)
{
	AUTO_FREE void *contents = xcopy(copy->bytes.items + section->sh_offset, section->sh_size);
	move_section(copy, section,
		     extend_segment(copy, sizeof(uint64_t), contents, section->sh_size));
}

static bool is_loaded(const struct copy *copy, uint64_t offset, uint64_t end)
{
	VEC_EACH(segment, &copy->segments)
		if (segment->p_type == PT_LOAD && segment->p_offset <= offset &&
		    end <= segment->p_offset + segment->p_filesz)
			return true;
	return false;
}

// The program headers must grow where they are: old kernels and strip expect them there. So the
// loader's tables that follow them move to the newest segment. Notes only move up, because a core
// dump holds just the first page of a file, and the build ID must be in it.
static struct error *make_room(struct copy *copy)
{
	uint64_t start = copy->header.e_phoff;
	uint64_t end = start + copy->segments.count * sizeof(Elf64_Phdr);
	struct note_shift {
		Elf64_Shdr *note;
		uint64_t distance;
	};
	AUTO_VEC VEC(struct note_shift) shifts = { 0 };
	for (Elf64_Shdr *section; (section = first_between(copy, start, end));) {
		const char *name = name_of(copy, section);
		start = section->sh_offset + section->sh_size;
		if (section->sh_type == SHT_NOTE && text_starts_with(name, ".note.")) {
			uint64_t offset = ROUND_UP(end, section->sh_addralign == 8 ? 8 : 4);
			vec_push(&shifts, { section, offset - section->sh_offset });
			end = offset + section->sh_size;
		} else if ((section->sh_flags & SHF_ALLOC) &&
			   (tag_of(section) || strcmp(name, ".interp") == 0)) {
			evict(copy, section);
		} else {
			return error_new("its section %s leaves no room for more program headers",
					 name);
		}
	}
	if (!is_loaded(copy, copy->header.e_phoff, end))
		return error_new("it has no room for more program headers");
	while (shifts.count) {
		struct note_shift shift = shifts.items[--shifts.count];
		Elf64_Shdr place = *shift.note;
		place.sh_addr += shift.distance;
		place.sh_offset += shift.distance;
		memmove(copy->bytes.items + place.sh_offset,
			copy->bytes.items + shift.note->sh_offset, place.sh_size);
		move_section(copy, shift.note, place);
	}
	return NULL;
}

struct error *copy_finish(struct copy *copy)
{
	struct error *err = make_room(copy);
	if (err)
		return err;
	Elf64_Ehdr *header = &copy->header;
	size_t size = copy->segments.count * sizeof(Elf64_Phdr);
	VEC_EACH(segment, &copy->segments)
		if (segment->p_type == PT_PHDR)
			segment->p_filesz = segment->p_memsz = size;
	memcpy(copy->bytes.items + header->e_phoff, copy->segments.items, size);
	header->e_phnum = copy->segments.count;

	Elf64_Shdr *names = &copy->sections.items[header->e_shstrndx];
	names->sh_offset = append(copy, 1, copy->names.items, copy->names.count);
	names->sh_size = copy->names.count;
	header->e_shoff = append(copy, _Alignof(Elf64_Shdr), copy->sections.items,
				 copy->sections.count * sizeof(Elf64_Shdr));
	header->e_shnum = copy->sections.count;
	memcpy(copy->bytes.items, header, sizeof(*header));
	return NULL;
}
