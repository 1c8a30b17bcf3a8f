#include "unwind/space.h"

#include "base/file.h"
#include "base/text.h"
#include "elf/runtime.h"
#include "watch/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/auxv.h>

#define DELETED " (deleted)"

struct mapping {
	uint64_t start, end, offset;
	uint64_t identity; // Of the file.
	char *path;
	struct mapped_file *file; // Once an address in it has been looked up.
	uint64_t bias;
};

struct space {
	struct file_cache *cache;
	pid_t pid;
	VEC(struct mapping) mappings;
};

void file_cache_init(struct file_cache *cache, const struct profile *profile)
{
	enum { MOST_SPARES = 16 };
	*cache = (struct file_cache){ .profile = profile };
	// They are a luxury, and must not take the descriptors that agents and stacks need.
	size_t most = MIN(MOST_SPARES, (size_t)sysconf(_SC_OPEN_MAX) / 32);
	for (size_t i = 0; i < MIN(profile->modules.count, most); i++) {
		struct image *image;
		if (!error_discard(image_open(profile->modules.items[i].path, &image)))
			vec_push(&cache->spares, image);
	}
}

void file_cache_free(struct file_cache *cache)
{
	MAP_EACH(entry, &cache->files) {
		struct mapped_file *file = (struct mapped_file *)entry->value;
		symtab_free(file->names);
		if (file->cfi)
			dwarf_cfi_end(file->cfi);
		image_free(file->image);
		vec_free(&file->functions);
		free(file->path);
		free(file);
	}
	VEC_EACH(spare, &cache->spares)
		image_free(*spare);
	vec_free(&cache->spares);
	map_free(&cache->files);
	free(cache->vdso);
}

// Returns whether the line is that of the slots.
static bool read_mapping(struct space *space, char *line, ino_t slots_inode)
{
	struct mapping mapping = { .start = strtoull(line, &line, 16) };
	mapping.end = strtoull(line + 1, &line, 16);
	if (strlen(line) < 6)
		return false;
	bool is_code = line[3] == 'x';
	mapping.offset = strtoull(line + 5, &line, 16);
	uint64_t major = strtoull(line, &line, 16), minor = strtoull(line + 1, &line, 16);
	uint64_t inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = '\0';
	if (is_code) {
		mapping.path = xstrdup(inode || strcmp(line, "[vdso]") == 0 ? line : "[anonymous]");
		mapping.identity = hash_mix(hash_mix(major << 32 | minor, 1), inode);
		for (const char *at = mapping.path; *at; at++) // Inode numbers are used again.
			mapping.identity = hash_mix(mapping.identity, *at);
		vec_push(&space->mappings, mapping);
	}
	return inode == slots_inode && text_starts_with(line, "/memfd:perfguard-slots");
}

int space_read(struct file_cache *cache, pid_t pid, ino_t slots_inode, struct space **out)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", pid), *line = NULL;
	AUTO(fclose) FILE *maps = fopen(path, "re");
	if (!maps)
		return errno;
	struct space *space = xcalloc(1, sizeof(*space));
	space->cache = cache;
	space->pid = pid;
	bool is_ours = false;
	for (size_t size = 0; getline(&line, &size, maps) > 0;)
		is_ours |= read_mapping(space, line, slots_inode);
	if (!is_ours) {
		space_free(space);
		return EXDEV;
	}
	*out = space;
	return 0;
}

void space_free(struct space *space)
{
	if (!space)
		return;
	VEC_EACH(mapping, &space->mappings)
		free(mapping->path);
	vec_free(&space->mappings);
	free(space);
}

// The kernel gives every 64-bit process the same one.
static struct image *open_vdso(struct file_cache *cache)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || cache->vdso)
		return NULL;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	cache->vdso = xcopy(header, size);
	struct image *image = NULL;
	error_free(image_from_memory("linux-vdso.so.1", cache->vdso, size, &image));
	return image;
}

static bool open_image(const char *path, struct image **out)
{
	struct error *err = image_open(path, out);
	if (err && (err->code == EMFILE || err->code == ENFILE))
		thread_say_why_no_stacks(err->code);
	return !error_discard(err);
}

static struct image *open_file(struct space *space, const struct mapping *mapping, const char *path,
			       bool is_deleted)
{
	struct image *image = NULL;
	AUTO_FREE char *mapped = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, space->pid,
					   mapping->start, mapping->end);
	AUTO_FREE char *rooted = xasprintf("/proc/%d/root%s", space->pid, path);
	// The first is exact, but only for root.
	if (open_image(mapped, &image) ||
	    (!is_deleted && (open_image(rooted, &image) || open_image(path, &image)))) {
		free(image->path);
		image->path = xstrdup(path);
		return image;
	}
	VEC_EACH(spare, &space->cache->spares)
		if (*spare && strcmp((*spare)->path, path) == 0)
			return take(spare);
	return NULL;
}

static struct mapped_file *load_file(struct space *space, const struct mapping *mapping)
{
	struct mapped_file *file = xcalloc(1, sizeof(*file));
	size_t length = strlen(mapping->path), tail = strlen(DELETED);
	bool is_deleted = length > tail && strcmp(mapping->path + length - tail, DELETED) == 0;
	bool is_vdso = strcmp(mapping->path, "[vdso]") == 0;
	file->path =
		is_vdso ? xstrdup("linux-vdso.so.1")
			: xasprintf("%.*s", (int)(length - (is_deleted ? tail : 0)), mapping->path);
	if (is_vdso)
		file->image = open_vdso(space->cache);
	else if (file->path[0] == '/')
		file->image = open_file(space, mapping, file->path, is_deleted);
	file->is_runtime = runtime_has_module(file->path);
	file->in_profile =
		file->image ? profile_find_module(space->cache->profile, &file->image->id) : -1;
	if (file->image) {
		file->functions = functions_read(file->image);
		file->cfi = dwarf_getcfi_elf(file->image->elf);
	}
	return file;
}

static uint64_t find_bias(const struct mapping *mapping)
{
	const struct image *image = mapping->file->image;
	for (size_t i = 0; image && i < image->segment_count; i++) {
		const Elf64_Phdr *segment = &image->segments[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    mapping->offset < segment->p_offset + segment->p_filesz)
			return mapping->start - mapping->offset + segment->p_offset -
			       segment->p_vaddr;
	}
	return mapping->start - mapping->offset;
}

bool space_find(struct space *space, uint64_t address, struct place *out)
{
	size_t count = vec_count_up_to(&space->mappings, address);
	struct mapping *mapping = count ? &space->mappings.items[count - 1] : NULL;
	if (!mapping || address >= mapping->end)
		return false;
	if (!mapping->file) {
		uint64_t *cached = map_at(&space->cache->files, mapping->identity);
		if (!*cached)
			*cached = (uintptr_t)load_file(space, mapping);
		mapping->file = (struct mapped_file *)*cached;
		mapping->bias = find_bias(mapping);
	}
	*out = (struct place){ mapping->file, address - mapping->bias };
	return true;
}
