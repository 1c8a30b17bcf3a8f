// The files that a running unit reads and writes, from those samples that catch it in the kernel.
#pragma once
#include "binary/unwind/unwind.h"

// Where the C library's functions lie that take a descriptor first. A zeroed one is ready.
struct io_functions {
	const struct mapped_file *libc;
	u64_vec starts; // A set.
};

struct file_count {
	char *path;
	uint32_t samples;
};

typedef VEC(struct file_count) file_counts;

void files_note_sample(file_counts *files, struct io_functions *functions,
		       const struct capture *capture, const struct stack *stack);
string_vec files_list(const file_counts *files); // The most often seen first. It is the caller's.
void files_free(file_counts *files);
