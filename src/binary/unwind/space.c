#include "binary/unwind/space.h"

#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/unwind/cfi.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define ANONYMOUS "[anonymous]"
#define VDSO "[vdso]"
#define VDSO_FILE "linux-vdso.so.1"
#define OVERFLOW_TEXT "(too many names)"
#define MOST_TEXT_BYTES (8 << 20)

struct mapping {
	uint64_t start, end, offset;
	uint64_t identity; // Of the file.
	char *path;
	struct module_id id;	  // The build that was mapped, if we were told.
	struct mapped_file *file; // Once an address in it has been looked up.
	uint64_t bias;
};

struct space {
	struct file_cache *cache;
	pid_t pid;
	VEC(struct mapping) mappings;
};

void file_cache_hold(struct file_cache *cache, const char *path)
{
	enum { MOST_SPARES = 16 };
	// They must not take the descriptors that agents and stacks need.
	size_t most = MIN(MOST_SPARES, (size_t)sysconf(_SC_OPEN_MAX) / 32);
	struct image *image;
	if (cache->spares.count < most && !error_discard(image_open(path, &image)))
		vec_push(&cache->spares, image);
}

// `bytes` is what it takes to keep the text, beside the text itself.
static const char *admit_text(struct file_cache *cache, const struct map *known, uint64_t seed,
			      const char *text, size_t bytes)
{
	if (map_get(known, hash_mix_text(seed, text)))
		return text;
	if (cache->text_bytes > MOST_TEXT_BYTES)
		return OVERFLOW_TEXT;
	cache->text_bytes += strlen(text) + bytes + 2 * sizeof(struct map_entry);
	return text;
}

struct mapped_file *file_cache_source(struct file_cache *cache, const char *path,
				      enum code_origin origin)
{
	path = admit_text(cache, &cache->files, origin, path, sizeof(struct mapped_file));
	uint64_t *known = map_at(&cache->files, hash_mix_text(origin, path));
	if (!*known)
		*known = (uintptr_t)xcopy(
			&(struct mapped_file){ text_printable(path), .origin = origin },
			sizeof(struct mapped_file));
	return (struct mapped_file *)*known;
}

const char *file_cache_name(struct file_cache *cache, const char *name)
{
	name = admit_text(cache, &cache->names, 0, name, 0);
	uint64_t *known = map_at(&cache->names, hash_mix_text(0, name));
	if (!*known)
		*known = (uintptr_t)text_printable(name);
	return (const char *)*known;
}

void file_cache_free(struct file_cache *cache)
{
	MAP_EACH(entry, &cache->names)
		free((void *)entry->value);
	map_free(&cache->names);
	MAP_EACH(entry, &cache->files) {
		struct mapped_file *file = (struct mapped_file *)entry->value;
		symtab_free(file->names);
		cfi_free(file->cfi);
		image_free(file->image);
		vec_free(&file->functions);
		free(file->path);
		free(file);
	}
	VEC_EACH(spare, &cache->spares)
		image_free(*spare);
	vec_free(&cache->spares);
	map_free(&cache->files);
}

struct space *space_from_maps(struct file_cache *cache, pid_t pid, const maps_vec *maps)
{
	struct space *space = space_new(cache, pid);
	VEC_EACH(entry, maps) {
		if (!entry->is_code)
			continue;
		const char *path =
			entry->inode || strcmp(entry->path, VDSO) == 0 ? entry->path : ANONYMOUS;
		// The path counts too, since inode numbers are used again.
		uint64_t identity =
			hash_mix_text(hash_mix(hash_mix(entry->device, 1), entry->inode), path);
		vec_push(&space->mappings,
			 { entry->start, entry->end, entry->offset, identity, xstrdup(path) });
	}
	return space;
}

struct space *space_new(struct file_cache *cache, pid_t pid)
{
	return xcopy(&(struct space){ cache, pid }, sizeof(struct space));
}

struct space *space_fork(const struct space *parent, pid_t pid)
{
	struct space *space = space_new(parent->cache, pid);
	VEC_EACH(mapping, &parent->mappings)
		vec_push(&space->mappings, *mapping)->path = xstrdup(mapping->path);
	return space;
}

static void insert_mapping(struct space *space, size_t place, struct mapping mapping)
{
	vec_extend(&space->mappings, 1);
	struct mapping *at = &space->mappings.items[place];
	memmove(at + 1, at, (space->mappings.count - 1 - place) * sizeof(*at));
	*at = mapping;
}

// Makes the address a boundary. Returns the place of the first mapping that lies at or above it.
static size_t split_at(struct space *space, uint64_t address)
{
	size_t count = vec_count_up_to(&space->mappings, address);
	struct mapping *lower = count ? &space->mappings.items[count - 1] : NULL;
	if (!lower || lower->end <= address)
		return count;
	if (lower->start == address)
		return count - 1;
	struct mapping upper = *lower;
	upper.offset += address - lower->start;
	upper.start = lower->end = address;
	upper.path = xstrdup(lower->path);
	insert_mapping(space, count, upper);
	return count;
}

// A program may be rebuilt between two runs of it.
static uint64_t identify(const struct space *space, const struct mapping *mapping)
{
	uint64_t hash =
		hash_mix_text(hash_mix_text(1, mapping->path), module_id_text(&mapping->id).text);
	struct stat status;
	if (!mapping->id.length && space->pid && stat(mapping->path, &status) == 0)
		hash = hash_mix(hash_mix(hash, status.st_ino),
				status.st_ctim.tv_sec * NS_PER_S + status.st_ctim.tv_nsec);
	return hash;
}

void space_map(struct space *space, uint64_t start, uint64_t size, uint64_t file_offset,
	       const char *path, const struct module_id *id)
{
	if (start + size <= start)
		return;
	size_t first = split_at(space, start), after = split_at(space, start + size);
	struct mapping *items = space->mappings.items;
	for (size_t i = first; i < after; i++)
		free(items[i].path);
	if (after > first)
		memmove(items + first, items + after,
			(space->mappings.count - after) * sizeof(*items));
	space->mappings.count -= after - first;

	// The kernel calls memory with no file "//anon", "[heap]" and the like.
	bool is_named =
		strcmp(path, VDSO) == 0 || (*path && *path != '[' && !text_starts_with(path, "//"));
	struct mapping mapping = { start, start + size, file_offset,
				   .path = xstrdup(is_named ? path : ANONYMOUS), .id = *id };
	mapping.identity = identify(space, &mapping);
	insert_mapping(space, first, mapping);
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
static struct image *open_vdso(const struct module_id *id)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header)
		return NULL;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	AUTO(image_free) struct image *image = NULL;
	error_free(image_from_memory(VDSO_FILE, header, size, &image));
	return image && image_is_build(image, id) ? take(&image) : NULL;
}

static struct image *open_build(struct file_cache *cache, const char *path,
				const struct module_id *id)
{
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(path, &image);
	if (err && (err->code == EMFILE || err->code == ENFILE))
		cache->shortage = err->code;
	return !error_discard(err) && image_is_build(image, id) ? take(&image) : NULL;
}

static struct image *open_through_process(struct space *space, const struct mapping *mapping,
					  const char *path, bool is_deleted)
{
	AUTO_FREE char *mapped = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, space->pid,
					   mapping->start, mapping->end);
	AUTO_FREE char *rooted = xasprintf("/proc/%d/root%s", space->pid, path);
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", space->pid);
	// The first is exact, but only for root.
	struct image *image = open_build(space->cache, mapped, &mapping->id);
	if (!image && !is_deleted)
		image = open_build(space->cache, rooted, &mapping->id);
	if (!image && mapping->id.length)
		image = open_build(space->cache, program, &mapping->id);
	return image;
}

static struct image *open_file(struct space *space, const struct mapping *mapping, const char *path,
			       bool is_deleted)
{
	struct image *image =
		space->pid ? open_through_process(space, mapping, path, is_deleted) : NULL;
	if (!image && !is_deleted)
		image = open_build(space->cache, path, &mapping->id);
	image = image ?: image_open_perf_copy(&mapping->id);
	if (image) {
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
	bool is_vdso = strcmp(mapping->path, VDSO) == 0;
	file->path = xstrdup(is_vdso ? VDSO_FILE : mapping->path);
	bool is_deleted = maps_trim_deleted(file->path);
	// With neither a live process nor a build ID, the file here may be of another build.
	bool is_verifiable = space->pid || mapping->id.length;
	if (is_verifiable && is_vdso)
		file->image = open_vdso(&mapping->id);
	else if (is_verifiable && file->path[0] == '/')
		file->image = open_file(space, mapping, file->path, is_deleted);
	file->is_system = system_has_module(file->path);
	file->id = file->image ? file->image->id : mapping->id;
	if (file->image) {
		file->functions = functions_read(file->image);
		file->cfi = cfi_load(file->image->elf);
	}
	return file;
}

bool space_find(struct space *space, uint64_t address, struct place *out)
{
	struct mapping *mapping = vec_find_floor(&space->mappings, address);
	if (!mapping || address >= mapping->end)
		return false;
	if (!mapping->file) {
		uint64_t *cached = map_at(&space->cache->files, mapping->identity);
		if (!*cached)
			*cached = (uintptr_t)load_file(space, mapping);
		mapping->file = (struct mapped_file *)*cached;
		mapping->bias = image_bias(mapping->file->image, mapping->start, mapping->offset);
	}
	*out = (struct place){ mapping->file, address - mapping->bias };
	return true;
}

uint64_t space_next_start(const struct space *space, uint64_t after)
{
	size_t count = vec_count_up_to(&space->mappings, after);
	return count < space->mappings.count ? space->mappings.items[count].start : 0;
}

bool space_is_loaded(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = vec_find_floor(&space->mappings, address);
	return mapping && mapping->file;
}
