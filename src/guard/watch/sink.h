// A way out for what a supervisor sees, besides the store. The command chooses the sinks; the
// supervisor knows only this table.
#pragma once
#include "guard/link/shmem.h"
#include "guard/watch/stats.h"
#include "model/store/writer.h"

// What these point to outlasts the sink, and any of its threads may read it.
struct sink_context {
	const char *program;
	const char *store_path; // The store exists.
	const struct shmem *shmem;
	struct stats *stats;
};

struct sink {
	const struct sink_ops *ops;
	void *options; // Of the type that the operations ask for.
	void *state;   // For `open` to set.
	int fd;	       // -1, unless `open` sets it: see `wake`.
};

typedef VEC(struct sink) sink_vec;

// A sink leaves out those that it does not need.
struct sink_ops {
	// In the supervisor's own process, after its fork, so it may start threads. After an error,
	// the process exits.
	struct error *(*open)(struct sink *sink, const struct sink_context *context);
	void (*close)(void *state);
	// When an incident first hangs, and when it ends, once the store has been offered it. This
	// is on the recorder's thread, so later incidents wait for it.
	void (*announce)(void *state, struct incident *incident, const struct run_facts *run);
	// On that thread too, after each batch, and then each second while it returns true.
	bool (*poll)(void *state);
	// Once, when `fd` first is readable. This is on the watchdog's thread, and must not block.
	void (*wake)(void *state);
};
