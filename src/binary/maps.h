// The mappings of a running process, in the order of their addresses.
#pragma once
#include "abi/maps.h"
#include "base/vec.h"

typedef VEC(struct maps_entry) maps_vec;

// Empty, with errno set, if they cannot be read: ESRCH if the thread has ended.
maps_vec maps_read(pid_t tid);
void maps_free(maps_vec *maps);
#define AUTO_MAPS CLEANUP(maps_free)

const struct maps_entry *maps_find(const maps_vec *maps, uint64_t address); // Or NULL.
// Cuts off the mark that the kernel adds once the file is deleted. Returns whether there was one.
bool maps_trim_deleted(char *path);
