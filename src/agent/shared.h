// Maps the memory that is shared with the supervisor. Most of it is for other threads and
// processes, and a program that locks its memory would pay for all that is mapped. So each plan,
// ring and slot's statistics is mapped only when it is needed.
#pragma once
#include "agent/agent.h"

// Maps the board and the slots in place of what it had, and closes the descriptors.
bool shared_open(int board_fd, int slots_fd);
void shared_close(void);    // Leaves the slots' statistics, which may be many.
bool shared_free_one(void); // Unmaps one of those. False if there is none.

// These return NULL if the memory cannot be mapped.
const struct plan *shared_map_plan(enum phase phase, const struct module_id *id); // Or has none.
struct trace_ring *shared_map_ring(uint32_t index);
struct slot_stats *shared_stats(uint32_t index); // It stays mapped, for the slot's next thread.

void shared_unmap_plan(const struct plan *plan); // Accepts NULL.
void shared_unmap_ring(struct trace_ring *ring); // Accepts NULL.
// For a process that will not be allowed to map a part later.
void shared_map_all(void);
// Around mlockall, which must not find a part with all that comes before it still mapped.
void shared_hold(bool is_held);
void shared_after_fork(void);
