// SPDX-License-Identifier: GPL-2.0-or-later
// What Valgrind's IR does not tell of an instruction, or tells otherwise than hardware counts it.
#pragma once
#include "block.h"

enum { MAX_STEP_ACCESSES = 3 };

struct instruction {
	enum branch_kind branch;
	bool is_syscall;
	// The IR splits wide accesses and invents others, so those past these limits do not count.
	unsigned max_loads, max_stores;
	int stack_growth; // By a call or a return, in bytes.
};

struct instruction x86_classify(const uint8_t *code, unsigned length);

ALWAYS_INLINE bool x86_any_negative(fixed_counts counts)
{
	typedef char bytes __attribute__((vector_size(sizeof(counts))));
	return __builtin_ia32_pmovmskb128((bytes)counts) & 0xaaaa; // The high byte of each.
}
