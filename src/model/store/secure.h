// Makes sure that a store's files are the writer's own. Their folder may be one that the watched
// program can write, and we may be root.
#pragma once
#include "base/error.h"

// Creates the file if need be, closed to other users, and gives a path to it with no link in it.
// From then on SQLite, in all of this process, writes to no file that would be refused here.
MUST_CHECK struct error *secure_store_files(const char *path, char **real_path);
