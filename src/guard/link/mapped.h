// The files that a running process has mapped. They may lie in another mount namespace, or have
// been replaced on disk since.
#pragma once
#include "binary/elf/image.h"
#include "binary/maps.h"

#define SLOTS_NAME "perfguard-slots" // Of their memfd.

maps_vec mapped_read(pid_t tid); // As maps_read, but a deleted file has its plain path.
// Whether the process maps any part of these slots, and so is one of ours.
bool mapped_has_slots(const maps_vec *ranges, ino_t slots_inode);
// The first range of the file with this base name, or NULL.
const struct maps_entry *mapped_find(const maps_vec *ranges, const char *name);
// The result is the caller's, or NULL. Its path is the range's.
struct image *mapped_open(pid_t tid, const struct maps_entry *range);
// The module that the process has, or would get, by this name: what it has loaded, and otherwise
// the file under its root. With `id`, only that build, whatever its name. A `tid` of 0 stands for a
// process yet to be started. The result is the caller's, or NULL.
struct image *mapped_open_module(pid_t tid, const char *path, const struct module_id *id);
