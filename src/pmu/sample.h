// What sampling delivers, be it from the kernel, the simulated PMU or a perf.data file.
// Everything is borrowed for the length of one call.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct sample {
	pid_t pid, tid;
	int64_t time_ns; // On the monotonic clock, if it was taken here.
	uint64_t address;
	bool in_kernel, is_precise;
	uint64_t period; // How many events this sample stands for.
	// If asked for: what each event has counted in this thread since its previous sample.
	const double *counts;
	size_t event_count;
	// A stack comes either as addresses, the leaf first and then return addresses...
	const uint64_t *chain;
	size_t chain_length;
	// ...or as the user's registers, in perf's order, and the memory from sp upwards.
	uint64_t register_mask;
	const uint64_t *registers;
	const uint8_t *stack;
	size_t stack_size;
	// PEBS and IBS note the address, and interrupt a little later. Most kernels give that
	// address with the other registers of the interrupt. This is where those belong, or 0 if
	// not known.
	uint64_t interrupted_at;
	// The kernel's frames, if it was taken there, the leaf first.
	const uint64_t *kernel_chain;
	size_t kernel_chain_length;
	const uint8_t
		*raw; // A tracepoint's fields, of which four bytes at least may be read; or NULL.
};

// Executable memory.
struct sampled_mapping {
	pid_t pid;
	uint64_t start, size, file_offset;
	const char *path;
	const uint8_t *build_id; // NULL if it is not known.
	size_t build_id_size;
	uint64_t inode, generation; // 0 if they are not known.
};

// The calls for one process come in order of time. Any member may be NULL.
struct sample_sink {
	void *context;
	void (*on_sample)(void *context, const struct sample *sample);
	void (*on_mapping)(void *context, const struct sampled_mapping *mapping);
	void (*on_fork)(void *context, pid_t parent, pid_t pid, pid_t tid); // A thread, too.
	void (*on_name)(void *context, pid_t pid, pid_t tid, bool by_exec); // A thread was named.
	void (*on_exit)(void *context, pid_t pid, pid_t tid);
	uint64_t *lost,
		*throttles; // Counts to add to: of samples, and of times that the kernel paused.
};
