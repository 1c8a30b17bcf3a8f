// The files that a running process has mapped. They may lie in another mount namespace, or have
// been replaced on disk since.
#pragma once
#include "base/vec.h"
#include "binary/elf/image.h"

struct maps_entry {
	uint64_t start, end, offset;
	ino_t inode;
	bool is_code;
	bool is_file_code; // Fit to be a code_range.
	char *path;	   // As the process sees it. Empty for anonymous memory.
};

typedef VEC(struct maps_entry) maps_vec;

// Empty, with errno set, if they cannot be read.
maps_vec mapped_read(pid_t tid);
void maps_free(maps_vec *ranges);
#define AUTO_MAPS CLEANUP(maps_free)

// The first range of the file with this base name, or NULL.
const struct maps_entry *mapped_find(const maps_vec *ranges, const char *name);
// The result is the caller's, or NULL. Its path is the range's.
struct image *mapped_open(pid_t tid, const struct maps_entry *range);
// The module that the process has, or would get, by this name: what it has loaded, and otherwise
// the file under its root. With `id`, only that build, whatever its name. A `tid` of 0 stands for a
// process yet to be started. The result is the caller's, or NULL.
struct image *mapped_open_module(pid_t tid, const char *path, const struct module_id *id);
