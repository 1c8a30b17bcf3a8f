// One step of unwinding. libdw decodes the rules, and we apply them: its own unwinder wants state
// for each process, and cannot be told to go on from a frame whose rule needs a missing register.
#pragma once
#include "watch/capture.h"

#include <elfutils/libdw.h>

// Beyond the captured part, this reads the live stack, whose outer frames last as long as the unit.
bool capture_read_word(const struct capture *capture, uint64_t address, uint64_t *word);

enum cfi_result {
	CFI_STEPPED,
	CFI_INTERRUPTED, // Stepped out of a signal frame: the new pc is not a return address.
	CFI_OUTERMOST,
	CFI_STUCK,
};

// Turns a frame's registers into its caller's. `address` is the frame's pc at link time.
enum cfi_result cfi_step(Dwarf_CFI *cfi, uint64_t address, const struct capture *capture,
			 struct x86_registers *registers);
