// Trampolines are stubs that lie in the module's own file. Nothing may write to them, so they read
// what they need of the agent from the module's struct injection, which has the next free page.
#pragma once
#include "arch/stub.h"

// From `address` on, the frame is as the module's own at `origin`, with `pushed` more bytes on the
// stack. With no origin, it is the thread's outermost frame.
struct arch_unwind_step {
	uint64_t address, origin;
	uint32_t pushed;
};

struct arch_trampolines {
	// The caller sets these, and zeroes the rest.
	uint64_t address;		       // Link-time.
	size_t marker_hook_at, slot_offset_at; // In the injection.
	size_t votes_at;		       // In a slot.

	struct arch_stubs stubs;
	VEC(struct arch_fixup) field_uses; // The places that refer to the injection.
	VEC(struct arch_unwind_step) steps;
	bool moves_call; // A shadow stack would not allow it.
};

void arch_trampolines_free(struct arch_trampolines *code);

// `marker` and `guard` count from 1, and 0 is none. `entry` gets what the site's bytes must become,
// and its size is returned.
size_t arch_add_trampoline(struct arch_trampolines *code, const struct arch_site *site,
			   uint32_t marker, uint32_t guard, uint8_t entry[ARCH_LONGEST_SITE]);

// Start-up code that, if the variable is set, calls a function of the first library that loads.
struct arch_boot {
	uint64_t entry; // Where it goes on.
	uint64_t debug; // Where the value of DT_DEBUG lies.
	const char *variable, *symbol;
	const char *const *paths; // Ends with NULL.
	const char *complaint;	  // For standard error, if none loads.
};
uint64_t arch_add_boot(struct arch_trampolines *code, const struct arch_boot *boot); // Its address.

// Completes the code, once no more will be added.
void arch_link_trampolines(struct arch_trampolines *code);
