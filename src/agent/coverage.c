#include "agent/coverage.h"

#include "agent/clients.h"

// Telling a client takes system calls, so after its first reads a thread's are only sampled.
enum { READS_CHECKED = 128, ONE_CHECK_IN = 31 };

void coverage_note_input(int fd)
{
	uint32_t weight = thread.reads_outside++ < READS_CHECKED ? 1 : ONE_CHECK_IN;
	if (thread.knows_loop || thread.reads_outside % weight || !clients_include(fd))
		return;
	thread.unguarded_reads += weight;
	agent.header->unguarded_reads += weight;
}
