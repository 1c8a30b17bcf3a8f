#include "abi/preload.h"

#include "arch/machine.h"

#include <elf.h>
#include <string.h>

// A little at a time, since the agent may be on a signal handler's small stack.
struct executable {
	preload_reader *read;
	const void *file;
	Elf64_Ehdr header;
};

static bool read_item(const struct executable *elf, void *item, size_t size, uint64_t table,
		      size_t index)
{
	return elf->read(elf->file, item, size, table + index * size) == size;
}

// Whether the string there, less any folders, starts with one of these.
static bool has_name(const struct executable *elf, uint64_t offset, const char *const *starts)
{
	char text[256];
	text[elf->read(elf->file, text, sizeof(text) - 1, offset)] = '\0';
	const char *slash = strrchr(text, '/'), *name = slash ? slash + 1 : text;
	for (; *starts; starts++)
		if (strncmp(name, *starts, strlen(*starts)) == 0)
			return true;
	return false;
}

// The first of this type; or, with an address, the first that holds it.
static bool find_segment(const struct executable *elf, uint32_t type, uint64_t address,
			 Elf64_Phdr *out)
{
	for (size_t i = 0;
	     i < elf->header.e_phnum && read_item(elf, out, sizeof(*out), elf->header.e_phoff, i);
	     i++)
		if (out->p_type == type && (!address || address - out->p_vaddr < out->p_filesz))
			return true;
	return false;
}

static bool is_go(const struct executable *elf)
{
	static const char *const sections[] = { ".gopclntab", ".note.go.buildid", NULL };
	Elf64_Shdr names, section;
	uint64_t table = elf->header.e_shoff;
	if (!table || !read_item(elf, &names, sizeof(names), table, elf->header.e_shstrndx))
		return false;
	for (size_t i = 0;
	     i < elf->header.e_shnum && read_item(elf, &section, sizeof(section), table, i); i++)
		if (has_name(elf, names.sh_offset + section.sh_name, sections))
			return true;
	return false;
}

// The value of the first entry with this tag, or 0.
static uint64_t find_dynamic(const struct executable *elf, int64_t tag)
{
	Elf64_Phdr segment;
	Elf64_Dyn entry;
	if (!find_segment(elf, PT_DYNAMIC, 0, &segment))
		return 0;
	for (size_t i = 0;
	     read_item(elf, &entry, sizeof(entry), segment.p_offset, i) && entry.d_tag; i++)
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
	return 0;
}

static bool has_string(const struct executable *elf, uint64_t offset, uint64_t size,
		       const char *wanted)
{
	char text[256];
	size_t length = strlen(wanted), got;
	for (uint64_t at = 0;
	     at < size && (got = elf->read(elf->file, text, sizeof(text), offset + at)) >= length;
	     at += got - length + 1)
		for (size_t i = 0; i + length <= got; i++)
			if (memcmp(text + i, wanted, length) == 0)
				return true;
	return false;
}

// Its runtime is either the first library, or is linked in and set up before any library is.
static bool has_sanitizer(const struct executable *elf)
{
	static const char *const runtimes[] = { "libasan.",   "libtsan.",     "liblsan.",
						"libhwasan.", "libclang_rt.", NULL };
	uint64_t address = find_dynamic(elf, DT_STRTAB);
	Elf64_Phdr load;
	if (!address || !find_segment(elf, PT_LOAD, address, &load))
		return false;
	uint64_t strings = load.p_offset + (address - load.p_vaddr);
	return has_name(elf, strings + find_dynamic(elf, DT_NEEDED), runtimes) ||
	       (find_dynamic(elf, DT_PREINIT_ARRAY) &&
		has_string(elf, strings, find_dynamic(elf, DT_STRSZ), "__sanitizer_"));
}

enum obstacle preload_find_obstacle(preload_reader *read, const void *file)
{
	static const char *const loaders[] = { "ld-linux", "ld-2.", NULL };
	struct executable elf = { read, file };
	const unsigned char *kind = elf.header.e_ident;
	if (!read_item(&elf, &elf.header, sizeof(elf.header), 0, 0) ||
	    memcmp(kind, ELFMAG, SELFMAG) != 0 || kind[EI_CLASS] != ELFCLASS64 ||
	    elf.header.e_machine != ARCH_ELF_MACHINE)
		return OBSTACLE_FOREIGN;
	if (is_go(&elf))
		return OBSTACLE_GO;
	Elf64_Phdr interpreter;
	if (!find_segment(&elf, PT_INTERP, 0, &interpreter))
		return OBSTACLE_STATIC;
	if (!has_name(&elf, interpreter.p_offset, loaders))
		return OBSTACLE_OTHER_LIBC;
	return has_sanitizer(&elf) ? OBSTACLE_SANITIZER : OBSTACLE_NONE;
}
