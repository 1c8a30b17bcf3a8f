#include "binary/elf/image.h"

#include "arch/machine.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

const uint8_t *image_segment_bytes(const Elf64_Phdr *segment, const void *context)
{
	const struct image *image = context;
	bool inside = segment->p_offset <= image->size &&
		      segment->p_filesz <= image->size - segment->p_offset;
	return inside ? image->data + segment->p_offset : NULL;
}

static struct error *read_headers(struct image *image)
{
	if (!image->elf || elf_kind(image->elf) != ELF_K_ELF) {
		struct error *err = error_new("%s is not an ELF file", image->path);
		err->code = ENOEXEC;
		return err;
	}
	image->header = elf64_getehdr(image->elf);
	if (!image->header || image->header->e_machine != ARCH_ELF_MACHINE ||
	    image->header->e_ident[EI_DATA] != ELFDATA2LSB)
		return error_hint(error_new("%s is not built for " ARCH_NAME, image->path),
				  "perfguard guards " ARCH_DESCRIPTION
				  " programs only. Use such a build of it.");
	image->data = (const uint8_t *)elf_rawfile(image->elf, &image->size);
	image->segments = elf64_getphdr(image->elf);
	if (!image->data || !image->segments ||
	    elf_getphdrnum(image->elf, &image->segment_count) < 0 ||
	    (uintptr_t)image->segments % _Alignof(Elf64_Phdr))
		return error_hint(
			error_new("%s is damaged: it has no program headers", image->path),
			"Install it again.");
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && segment->p_filesz &&
		    !image_segment_bytes(segment, image))
			return error_hint(error_new("%s is damaged: it is cut short", image->path),
					  "Install it again.");
	}
	image->id = module_id_of(image->segments, image->segment_count, image_segment_bytes, image);
	image->symbols = image_section(image, ".dynsym", NULL);
	Elf_Data *names = image_section(image, ".dynstr", NULL);
	if (names && names->d_size && ((const char *)names->d_buf)[names->d_size - 1] == '\0')
		image->symbol_names = names;
	return NULL;
}

// Takes fd and elf.
static struct error *image_new(const char *path, int fd, Elf *elf, struct image **out)
{
	AUTO(image_free) struct image *image = xcalloc(1, sizeof(*image));
	*image = (struct image){ xstrdup(path), fd, elf };
	struct error *err = read_headers(image);
	if (!err)
		*out = take(&image);
	return err;
}

struct error *image_open(const char *path, struct image **out)
{
	struct stat status;
	// The path may come from the watched program: opening a FIFO or a device could hang or act.
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_os(S_ISDIR(status.st_mode) ? EISDIR : EACCES, "cannot open %s", path);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return error_os(errno, "cannot open %s", path);
	elf_version(EV_CURRENT);
	return image_new(path, fd, elf_begin(fd, ELF_C_READ_MMAP, NULL), out);
}

struct error *image_from_memory(const char *name, void *memory, size_t size, struct image **out)
{
	elf_version(EV_CURRENT);
	return image_new(name, -1, elf_memory(memory, size), out);
}

bool image_is_build(const struct image *image, const struct module_id *id)
{
	return !id->length || memcmp(image->id.bytes, id->bytes, sizeof(id->bytes)) == 0;
}

struct image *image_open_perf_copy(const struct module_id *id)
{
	const char *home = getenv("HOME");
	if (!home || !id->length)
		return NULL;
	struct module_id_text hex = module_id_text(id);
	AUTO_FREE char *path =
		xasprintf("%s/.debug/.build-id/%.2s/%s/elf", home, hex.text, hex.text + 2);
	AUTO(image_free) struct image *image = NULL;
	error_free(image_open(path, &image));
	return image && image_is_build(image, id) ? take(&image) : NULL;
}

void image_free(struct image *image)
{
	if (!image)
		return;
	elf_end(image->elf);
	close_fd(&image->fd);
	free(image->path);
	free(image);
}

static const Elf64_Phdr *loaded_at(const struct image *image, uint64_t address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz &&
		    image_segment_bytes(segment, image))
			return segment;
	}
	return NULL;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t *available)
{
	const Elf64_Phdr *segment = loaded_at(image, address);
	*available = segment ? segment->p_vaddr + segment->p_filesz - address : 0;
	return segment ? image->data + segment->p_offset + (address - segment->p_vaddr) : NULL;
}

uint64_t image_bias(const struct image *image, uint64_t start, uint64_t offset)
{
	for (size_t i = 0; image && i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    offset < segment->p_offset + segment->p_filesz)
			return start - offset + segment->p_offset - segment->p_vaddr;
	}
	return start - offset;
}

bool image_is_code(const struct image *image, uint64_t address)
{
	const Elf64_Phdr *segment = loaded_at(image, address);
	return segment && (segment->p_flags & PF_X);
}

const Elf64_Phdr *image_segment(const struct image *image, uint32_t type)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == type &&
		    image_segment_bytes(&image->segments[i], image))
			return &image->segments[i];
	return NULL;
}

Elf_Data *image_section(const struct image *image, const char *name, uint64_t *address)
{
	size_t names;
	if (elf_getshdrstrndx(image->elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		const char *its_name = gelf_getshdr(section, &header)
					       ? elf_strptr(image->elf, names, header.sh_name)
					       : NULL;
		if (!its_name || strcmp(its_name, name) != 0 || header.sh_type == SHT_NOBITS)
			continue;
		if (address)
			*address = header.sh_addr;
		Elf_Data *data = elf_getdata(section, NULL);
		return data && data->d_buf ? data : NULL;
	}
	return NULL;
}

const char *image_symbol(const struct image *image, int index, Elf64_Sym *out)
{
	const Elf_Data *names = image->symbol_names;
	if (!gelf_getsym(image->symbols, index, out))
		return NULL;
	return names && out->st_name < names->d_size ? (const char *)names->d_buf + out->st_name
						     : "";
}

const char *image_interpreter(const struct image *image)
{
	const Elf64_Phdr *segment = image_segment(image, PT_INTERP);
	const char *path = segment ? (const char *)image_segment_bytes(segment, image) : NULL;
	return path && memchr(path, '\0', segment->p_filesz) ? path : NULL;
}

bool image_has_text_relocations(const struct image *image)
{
	Elf_Data *dynamic = image_section(image, ".dynamic", NULL);
	GElf_Dyn entry;
	for (int i = 0; dynamic && gelf_getdyn(dynamic, i, &entry); i++)
		if (entry.d_tag == DT_TEXTREL ||
		    (entry.d_tag == DT_FLAGS && (entry.d_un.d_val & DF_TEXTREL)))
			return true;
	return false;
}

bool image_imports(const struct image *image, const char *symbol)
{
	Elf64_Sym entry;
	const char *name;
	for (int i = 0; (name = image_symbol(image, i, &entry)); i++)
		if (entry.st_shndx == SHN_UNDEF && strcmp(name, symbol) == 0)
			return true;
	return false;
}

size_t image_text(const struct image *image, uint64_t address, size_t longest, const char **text)
{
	size_t available, length = 0;
	const uint8_t *bytes = image_bytes(image, address, &available);
	if (!bytes)
		return 0;
	while (length < MIN(available, longest) &&
	       (isprint(bytes[length]) || isspace(bytes[length])))
		length++;
	*text = (const char *)bytes;
	return length < available && (length == longest || !bytes[length]) ? length : 0;
}

uint64_t image_export(const struct image *image, const char *name)
{
	Elf64_Sym symbol;
	const char *its_name;
	for (int i = 0; (its_name = image_symbol(image, i, &symbol)); i++)
		if (symbol.st_shndx != SHN_UNDEF && strcmp(its_name, name) == 0)
			return symbol.st_value;
	return 0;
}
