// A backlog is a run of units with no idle wait between them. But a program may cut a long job into
// slices and poll after each, so a wait that follows a slice only pauses the backlog. Each slice
// earns a short time within which the next must come.
#pragma once
#include "agent/agent.h"

static inline void backlogs_set_start(struct thread *self, uint64_t start_ticks)
{
	self->backlog_ticks = start_ticks;
	atomic_store_explicit(&self->slot->backlog_ticks, start_ticks, memory_order_release);
}

static inline void backlogs_add(const struct thread *self, struct share *share, uint64_t elapsed)
{
	if (share->backlog != (uint32_t)self->backlog_ticks)
		*share = (struct share){ .backlog = (uint32_t)self->backlog_ticks };
	share->count++;
	share->ticks += elapsed;
}

// For a unit that has just ended. Returns whether it is part of the backlog.
bool backlogs_note_unit(struct thread *self, uint64_t now, uint64_t elapsed, bool overran);
// At an idle wait, which is NULL if unknown: pauses the backlog, or ends it. A lone one is of a
// thread that goes on to wait for the same client.
void backlogs_before_wait(struct thread *self, uint64_t now, const struct call *wait, bool is_lone);
// Before a unit begins: ends a backlog that has been paused for too long.
void backlogs_resume(struct thread *self);
