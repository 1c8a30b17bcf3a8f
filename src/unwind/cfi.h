// One step of unwinding. libdw decodes the rules, and we apply them: its own unwinder wants state
// for each process, and cannot be told to go on from a frame whose rule needs a missing register.
#pragma once
#include "unwind/capture.h"

#include <elfutils/libdw.h>

// A thread's stack: the captured part and, beyond that, the live one, whose outer frames last as
// long as the unit.
struct stack_memory {
	const struct capture *capture;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[CAPTURE_STACK_SIZE]; // The live part that was read last.
};

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word);

enum cfi_result {
	CFI_STEPPED,
	CFI_INTERRUPTED, // Stepped out of a signal frame: the new pc is not a return address.
	CFI_OUTERMOST,
	CFI_STUCK,
};

// Turns a frame's registers into its caller's. `address` is the frame's pc at link time.
enum cfi_result cfi_step(Dwarf_CFI *cfi, uint64_t address, struct stack_memory *memory,
			 struct x86_registers *registers);
