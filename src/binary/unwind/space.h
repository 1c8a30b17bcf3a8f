// The executable mappings of a process, and the files behind them, which all processes share.
#pragma once
#include "base/map.h"
#include "binary/elf/functions.h"
#include "binary/elf/symtab.h"
#include "binary/maps.h"

// Whose code a script's source file holds. The blame passes up from the first two kinds.
enum code_origin {
	ORIGIN_NATIVE,	// It is no script.
	ORIGIN_RUNTIME, // With its standard library.
	ORIGIN_PACKAGE, // As the language's package manager installs them.
	ORIGIN_APPLICATION,
};

// It lasts as long as its cache. Only `cfi` and `names` ever change, and each is for one thread, so
// another thread may read the rest.
struct mapped_file {
	char *path;
	struct image *image; // NULL if it could not be opened, or is no file.
	struct module_id id; // Its length is 0 if it is not known.
	function_vec functions;
	struct cfi *cfi; // For the thread that unwinds.
	bool is_system;
	enum code_origin origin;
	struct symtab *names; // For the thread that names frames, which loads it.
};

// A zeroed one is ready for use.
struct file_cache {
	struct map files;
	struct map names; // Of scripts' functions.
	size_t text_bytes;
	VEC(struct image *) spares; // Held open, until a mapping of that path needs one.
	int shortage; // EMFILE or ENFILE, once a file could not be opened for want of descriptors.
};

// Opens the file now, so that it can still be read after an upgrade replaces it. Only the first
// few are held.
void file_cache_hold(struct file_cache *cache, const char *path);
// For a script's frames. A program can make up such texts without end, so past some megabytes all
// that are new share one.
struct mapped_file *file_cache_source(struct file_cache *cache, const char *path,
				      enum code_origin origin);
const char *file_cache_name(struct file_cache *cache, const char *name); // It is made printable.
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
uint64_t space_next_start(const struct space *space, uint64_t after); // Of a mapping, or 0.
bool space_is_loaded(const struct space *space, uint64_t address);    // space_find has been there.
