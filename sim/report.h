// SPDX-License-Identifier: GPL-2.0-or-later
// Writes records to perfguard. If it has gone, they are dropped, and the program runs on.
#pragma once
#include "block.h"

// Takes the descriptor out of the program's reach, and returns its new number.
int report_open(int fd);
void report_flush(void);

// These speak for the calling process. A tid is the kernel's.
void report_counts(int tid, const uint64_t *counts);
// For the running thread, just after the block that holds `address` has run.
void report_sample(int tid, const struct block *block, Addr address, uint64_t period,
		   const uint64_t *counts);
void report_code(Addr start, SizeT size); // Whatever is executable in this range.
void report_exec(void);
void report_fork(void); // First thing in a new thread or process.
void report_exit(int tid);
