// The executable mappings of a process, and the files behind them, which all processes share.
#pragma once
#include "base/map.h"
#include "binary/elf/functions.h"
#include "binary/elf/symtab.h"
#include "binary/maps.h"

// It lasts as long as its cache. Only `cfi` and `names` ever change, and each is for one thread, so
// another thread may read the rest.
struct mapped_file {
	char *path;
	struct image *image; // NULL if it could not be opened, or is no file.
	struct module_id id; // Its length is 0 if it is not known.
	function_vec functions;
	struct cfi *cfi; // For the thread that unwinds.
	bool is_system;
	struct symtab *names; // For the thread that names frames, which loads it.
};

// A zeroed one is ready for use.
struct file_cache {
	struct map files;
	VEC(struct image *) spares; // Held open, until a mapping of that path needs one.
	int shortage; // EMFILE or ENFILE, once a file could not be opened for want of descriptors.
};

// Opens the file now, so that it can still be read after an upgrade replaces it. Only the first
// few are held.
void file_cache_hold(struct file_cache *cache, const char *path);
void file_cache_free(struct file_cache *cache);

struct space;
struct space *space_from_maps(struct file_cache *cache, pid_t pid, const maps_vec *maps);
// An empty one, to be told of each mapping. With a pid of 0 the process ran at another time or
// place, and so a file here is used only if it has the mapping's build ID.
struct space *space_new(struct file_cache *cache, pid_t pid);
struct space *space_fork(const struct space *parent, pid_t pid);
// Replaces whatever it overlaps. The id may be empty.
void space_map(struct space *space, uint64_t start, uint64_t size, uint64_t file_offset,
	       const char *path, const struct module_id *id);
void space_free(struct space *space); // Accepts NULL.

struct place {
	struct mapped_file *file;
	uint64_t address; // Link-time.
};

// False for an address that is not executable.
bool space_find(struct space *space, uint64_t address, struct place *out);
