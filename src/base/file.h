// Reading and replacing whole files.
#pragma once
#include "base/error.h"

#include <stdio.h>

DEFINE_AUTO(FILE *, fclose)

// Reads a file of at most limit bytes. The contents are the caller's, and end with an extra NUL.
MUST_CHECK struct error *file_read(const char *path, size_t limit, char **contents, size_t *size);
// Says whether file_replace could succeed, without touching the file.
MUST_CHECK struct error *file_check_replaceable(const char *path);
// Writes the file so that a reader, or a crash, finds either all of the old or all of the new.
MUST_CHECK struct error *file_replace(const char *path, const char *contents, size_t size);
void file_make_parents(const char *path); // For this user alone. A later write tells of a failure.
// Reads the start of a short file, such as one in /proc, as a string. On failure errno says why.
bool file_read_into(char *buffer, size_t size, const char *path_format, ...) PRINTF(3);
// The target of a symbolic link, which is the caller's, or NULL.
char *file_read_link(const char *path_format, ...) PRINTF(1);
void file_allow_all_descriptors(void); // Raises our soft limit to the hard one.
