// The executable mappings of a process, and the files behind them, which all processes share.
#pragma once
#include "base/map.h"
#include "binary/elf/functions.h"
#include "binary/elf/symtab.h"
#include "model/profile/profile.h"

// It lasts as long as its cache. Only `cfi` and `names` ever change, and each is for one thread, so
// another thread may read the rest.
struct mapped_file {
	char *path;
	struct image *image; // NULL if it could not be opened, or is no file.
	struct module_id id; // Its length is 0 if it is not known.
	function_vec functions;
	struct cfi *cfi; // For the thread that unwinds.
	int in_profile;	 // Its number there, or -1.
	bool is_runtime;
	struct symtab *names; // For the thread that names frames, which loads it.
};

struct file_cache {
	const struct profile *profile; // NULL in a zeroed one, which is ready for use.
	struct map files;
	VEC(struct image *) spares; // The profile's modules, held open in case they are upgraded.
	void *vdso;
	int shortage; // EMFILE or ENFILE, once a file could not be opened for want of descriptors.
};

void file_cache_init(struct file_cache *cache, const struct profile *profile);
void file_cache_free(struct file_cache *cache);

struct space;
// Fails with an errno. EXDEV means that the process does not map the slots, and so is not ours.
int space_read(struct file_cache *cache, pid_t pid, ino_t slots_inode, struct space **out);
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
