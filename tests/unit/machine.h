// Runs code natively, from given registers.
#pragma once
#include <stdint.h>

enum { MACHINE_RDI = 7 };

struct machine {
	uint64_t registers[16]; // In the order of their encoding. rsp is neither loaded nor saved.
};

// Calls the code, and leaves in the machine the registers with which it returned.
void machine_run(struct machine *machine, const void *code);

// A hook that keeps every register, and adds its argument to the sum.
void machine_hook(void);
extern uint64_t machine_hook_sum;
