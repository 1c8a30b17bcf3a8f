// The threads of one process that we have stopped.
#pragma once
#include "attach/transfer.h"

struct party {
	const struct target *target;
	bool is_impatient;   // It has been tried many times.
	bool cuts_transfers; // Stop even threads that wait in one.
	VEC(struct tracee *) members;
	VEC(struct transfer *) transfers;
	int64_t stopped_ns; // When the first was told to stop.
};

// Stops one thread at a wait, where it holds no lock of the allocator's or the loader's.
MUST_CHECK struct error *party_stop_one(struct party *party, struct tracee **out);
MUST_CHECK struct error *party_stop_all(struct party *party);
// Every address at which a member will go on: now, or when a signal handler returns. The result is
// a set, and the caller's.
u64_vec party_positions(const struct party *party);
// Lets all go on, and returns how long the first had been held.
int64_t party_release(struct party *party);
// Sees out the threads that were slow to stop, and the transfers that were cut short, which may
// take as long as their peers like. Returns whether all are done.
bool party_finish(struct party *party, int64_t deadline_ns);
