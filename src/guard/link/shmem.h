// The supervisor's end of the memory that it shares with agents: the board and the slots. Neither
// has a name that another user could open.
#pragma once
#include "abi/slots.h"
#include "base/error.h"
#include "guard/link/namespace.h"

struct shmem {
	struct board *board;
	struct slots slots;
	double ticks_per_ns;
	uint64_t opened_ticks;
	ino_t slots_inode; // A process that maps this is one of ours.
	_Atomic uint32_t joined_count;
	bool is_injected; // The guards are built in, so plans only give the modules their numbers.
	pid_t attached;	  // A process whose modules are the ones to patch, or 0.
	struct pid_namespace namespace;
	bool *is_named; // For each slot.
	pid_t own_pid;	// The latest process that was found to be ours.
	int64_t own_until_ns;

	int board_fd, slots_fd;
	size_t board_used, board_size;
	size_t trace_cost_bytes; // Of all the plans for tracing, in one process.
};

// With `traces`, there is room for trace rings and for the plans that patch every function.
MUST_CHECK struct error *shmem_open(uint32_t class_count, bool traces, struct shmem **out);
void shmem_free(struct shmem *shmem); // Accepts NULL.
DEFINE_AUTO(struct shmem *, shmem_free)

bool shmem_post_plan(struct shmem *shmem, const struct plan *plan); // False if full.
const struct plan *shmem_find_plan(const struct shmem *shmem, enum phase phase,
				   const struct module_id *id); // Or NULL.

// The board and the slots, opened for one process that is to join. They are the caller's.
bool shmem_admit(const struct shmem *shmem, int fds[2]);
bool shmem_send_fds(int connection, const int *fds, size_t count); // Two at most.

// Whether any process that joined, or any that it forked, is still running.
bool shmem_has_members(const struct shmem *shmem);
// A slot could name any thread, and we may be root. Nothing of a foreign one may be read.
bool shmem_is_foreign(struct shmem *shmem, pid_t pid, pid_t tid);
// How many slots to look at. The count in shared memory is not to be trusted.
uint32_t shmem_slots_used(const struct shmem *shmem);
uint32_t shmem_count_units(const struct shmem *shmem); // Of all threads so far. It wraps.
// Rewrites a live slot's pid and tid as we know them, if its thread is in another PID namespace.
void shmem_name_thread(struct shmem *shmem, uint32_t index);
// Makes the slot of a thread that has gone free for another.
void shmem_free_slot(struct shmem *shmem, uint32_t index);
// Frees the memory of the trace rings, once nobody reads them.
void shmem_release_rings(struct shmem *shmem);
// Likewise for all of the slots, which agents that we have left go on mapping.
void shmem_release_slots(struct shmem *shmem);
// Says, once for each kind, what agents could not do.
void shmem_report_troubles(const struct shmem *shmem);
