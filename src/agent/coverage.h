// Counts the input that clients send to threads in which there are no units, so that the supervisor
// can tell when it is guarding the wrong ones.
#pragma once
#include "agent/agent.h"

void coverage_note_input(int fd); // That the thread got outside any unit.

// What it read on its way to the loop, such as a login, is no sign of a gap.
static inline void coverage_note_loop(void)
{
	thread.knows_loop = true;
	if (thread.unguarded_reads)
		agent.header->unguarded_reads -= thread.unguarded_reads;
	thread.unguarded_reads = 0;
}
