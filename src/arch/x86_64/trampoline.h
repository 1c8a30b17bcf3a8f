// Trampolines are stubs that lie in the module's own file. Nothing may write to them, so they read
// what they need of the agent from the module's struct injection, which has the next free page.
#pragma once
#include "arch/x86_64/stub.h"

// From `address` on, the frame is as the module's own at `origin`, with `pushed` more bytes on the
// stack. With no origin, it is the thread's outermost frame.
struct x86_unwind_step {
	uint64_t address, origin;
	uint32_t pushed;
};

struct x86_trampolines {
	uint64_t address; // Link-time.
	struct x86_stubs stubs;
	u32_vec field_uses; // The offsets in the code of its distances to the injection.
	VEC(struct x86_unwind_step) steps;
	bool moves_call; // A shadow stack would not allow it.
};

void x86_trampolines_free(struct x86_trampolines *code);

// The numbers are plus one, as in a patch. `entry` gets what the site's bytes must become, and its
// size is returned.
enum { X86_LONGEST_SITE = SITE_SIZE - 1 + 15 };
size_t x86_add_trampoline(struct x86_trampolines *code, const struct x86_site *site,
			  uint32_t marker, uint32_t guard, uint8_t entry[X86_LONGEST_SITE]);

// Start-up code that, if the variable is set, calls a function of the first library that loads.
struct x86_boot {
	uint64_t entry; // Where it goes on.
	uint64_t debug; // Where the value of DT_DEBUG lies.
	const char *variable, *symbol;
	const char *const *paths; // Ends with NULL.
	const char *complaint;	  // For standard error, if none loads.
};
uint64_t x86_add_boot(struct x86_trampolines *code, const struct x86_boot *boot); // Its address.

// Completes the code.
void x86_link_trampolines(struct x86_trampolines *code);
