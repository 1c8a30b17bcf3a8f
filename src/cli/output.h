// Where a command writes its results. A mistake in -o must cost neither a run nor a file.
#pragma once
#include "base/error.h"
#include "cli/kind.h"

#include <stdio.h>

// Fails if the two paths are one regular file. `role` names the input, such as "profile".
MUST_CHECK struct error *output_check_apart(const char *path, const char *input, const char *role);
// Fails unless file_replace could put a file of this kind there, and would destroy none of another.
MUST_CHECK struct error *output_check_replaceable(const char *path, enum file_kind kind);

// Text that is written while a program runs. The file is opened first, and keeps what it held until
// there is something to put in its place.
struct output {
	FILE *stream;
	const char *name; // For messages. It is the path, if there is one.
	bool is_file, is_new, has_begun;
	int failure; // The first errno.
};

// A path of "-" is standard output, and NULL is `usual_fd`. `command`, which may be NULL, is what
// will be started, so no file that it names may be overwritten.
MUST_CHECK struct error *output_open(const char *path, int usual_fd, char **command,
				     struct output *out);
// The stream to write to. The first call empties the file.
FILE *output_begin(struct output *output);
// Fails if anything that was written so far is lost.
MUST_CHECK struct error *output_flush(struct output *output);
// Removes a file that we made and never began. Accepts a zeroed one.
void output_close(struct output *output);
#define AUTO_OUTPUT CLEANUP(output_close)
