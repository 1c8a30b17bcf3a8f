// A source of events behind pmu/meter.h. The meter starts the command, relays signals to it and
// waits for it; a backend only counts. It is called in the order of the fields below.
#pragma once
#include "base/error.h"
#include "pmu/request.h"

#include <poll.h>

typedef VEC(struct pollfd) pollfd_vec;

struct backend {
	// Before there is a process: checks the request, which outlives *self, and sets *mode.
	struct error *(*create)(const struct meter_request *request, struct sampling_mode *mode,
				void **self);
	// In the child, just before it becomes the command: may change the environment and the
	// descriptors, and put another command in its place. `path` is as found on PATH. May be
	// NULL.
	void (*prepare_child)(void *self, char **path, char ***argv);
	// In the parent. A child is held back from prepare_child until this has returned.
	struct error *(*attach)(void *self, pid_t pid);
	// Before each wait: appends the descriptors whose input should end that wait.
	void (*list_descriptors)(void *self, pollfd_vec *fds);
	// Feeds the sink after each wait, without blocking. The last call follows the end.
	struct error *(*drain)(void *self, bool is_last);
	struct error *(*read)(void *self, struct count_block *block); // As meter_read.
	void (*destroy)(void *self);
};

extern const struct backend kernel_backend, simulated_backend;
