// Where a command that starts a program writes its results. The file is opened first, so that a bad
// path costs no run, and it keeps what it held until there is something to put in its place.
#pragma once
#include "base/error.h"

#include <stdio.h>

struct output {
	FILE *stream;
	const char *name; // For messages. It is the path, if there is one.
	bool is_file, is_new, has_begun;
	int failure; // The first errno.
};

// A path of "-" is standard output, and NULL is `usual_fd`. `command`, which may be NULL, is what
// will be started, and so must not be overwritten.
MUST_CHECK struct error *output_open(const char *path, int usual_fd, char **command,
				     struct output *out);
// The stream to write to. The first call empties the file.
FILE *output_begin(struct output *output);
// Fails if anything that was written so far is lost.
MUST_CHECK struct error *output_flush(struct output *output);
// Removes a file that we made and never began. Accepts a zeroed one.
void output_close(struct output *output);
#define AUTO_OUTPUT __attribute__((cleanup(output_close)))

// Fails if the two paths are one file.
MUST_CHECK struct error *output_check_apart(const char *path, const char *input);
