// SPDX-License-Identifier: GPL-2.0-or-later
// Each thread's counters, with their overflows, interrupts and planted faults.
// Valgrind runs one thread at a time, so nothing here needs a lock.
#pragma once
#include "block.h"

// Where the block that is running has loaded and stored, in order.
extern Addr pmu_addresses[MAX_ACCESSES];

// To be called once a block has run. The outcome is whether its conditional branch was taken,
// or else where it goes next.
typedef void retirer(const struct block *block, UWord outcome);
retirer *pmu_retirer(enum branch_kind last, bool is_syscall);

void pmu_start(void);
void pmu_begin_thread(ThreadId id); // On that thread.
void pmu_switch_to(ThreadId id);
void pmu_end_thread(ThreadId id);
void pmu_read(uint64_t counts[SIM_EVENT_COUNT]); // Of the running thread.
// Reports the running thread's counts, if enough have gathered to be worth a write.
void pmu_report_progress(void);
void pmu_report_all(void);
// In the child of a fork, where all threads but one are gone, and that one starts from zero.
void pmu_restart(ThreadId survivor);
