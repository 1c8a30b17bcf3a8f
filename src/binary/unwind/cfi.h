// One step of unwinding. libdw decodes the rules, and we apply them: its own unwinder wants state
// for each process, and cannot be told to go on from a frame whose rule needs a missing register.
#pragma once
#include "binary/unwind/capture.h"

#include <libelf.h>

// The part of a live stack that was read last.
struct stack_window {
	pid_t tid;
	uint64_t start;
	size_t size;
	uint8_t bytes[CAPTURE_STACK_SIZE];
};

// A thread's stack: a copy from sp upwards and, beyond that, the live one, if its outer frames are
// known to be still there.
struct stack_memory {
	uint64_t sp;
	const uint8_t *copy;
	size_t copy_size;
	struct stack_window *live; // Or NULL.
};

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word);

// A file's unwind rules, with those used lately kept decoded. It is for one thread.
struct cfi;
struct cfi *cfi_load(Elf *elf); // NULL if it has none.
void cfi_free(struct cfi *cfi); // Accepts NULL.

enum cfi_result {
	CFI_STEPPED,
	CFI_INTERRUPTED, // Stepped out of a signal frame: the new pc is not a return address.
	CFI_OUTERMOST,
	CFI_STUCK,
	CFI_PAST_COPY, // The caller lies beyond the copy, and there is no live stack.
};

// Turns a frame's registers into its caller's. `address` is its link-time pc. cfi may be NULL.
enum cfi_result cfi_step(struct cfi *cfi, uint64_t address, struct stack_memory *memory,
			 struct arch_registers *registers);
