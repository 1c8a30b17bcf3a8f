// A thread that we have borrowed at one of its waits, to make calls in its process.
#pragma once
#include "guard/enter/attach/threads.h"

struct remote {
	struct tracee *tracee;
	uint64_t scratch; // The part of its stack that is ours to fill.
	size_t scratch_size, scratch_used;
	int saved_errno;
	// While it is set, an open of this path gets a copy of this descriptor instead. The file
	// can then be loaded whatever the process's root and user.
	const char *redirect_path;
	int redirect_fd;
};

// Nothing runs until the first call. threads_release gives the thread back.
MUST_CHECK struct error *remote_begin(struct tracee *tracee, size_t scratch_size,
				      struct remote *out);
// Copies the bytes to the scratch space. Returns their address, or 0 if it is full.
uint64_t remote_put(struct remote *remote, const void *bytes, size_t size);
MUST_CHECK struct error *remote_call(struct remote *remote, uint64_t function,
				     const uint64_t args[4]);
// Gives the process copies of one or two descriptors of ours, and says what it knows them as.
MUST_CHECK struct error *remote_send_fds(struct remote *remote, const int *ours, size_t count,
					 int *theirs);
void remote_close(struct remote *remote, int theirs);
