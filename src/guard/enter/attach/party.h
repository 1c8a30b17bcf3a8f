// The threads of one process that we have stopped.
#pragma once
#include "guard/tracee/transfer.h"

// A thread as it was seen before any was stopped.
struct outsider {
	uint64_t tid;
	char state;
	struct arch_system_call call;
	uint64_t sp, pc; // 0 if it was running.
	struct sleep_record sleep;
	bool is_in_no_handler;
};

typedef VEC(struct outsider) outsider_vec;

struct party {
	const struct target *target;
	bool is_impatient;   // It has been tried many times.
	bool cuts_transfers; // Stop even threads that wait in one.
	VEC(struct tracee *) members;
	VEC(struct transfer *) transfers;
	outsider_vec surveyed; // By ID.
	bool needs_no_wait;    // What the borrowed thread will run takes no lock.
	int64_t stopped_ns;    // When the first was told to stop.
	int64_t longest_pause_ns;
};

// Does beforehand what would take longest while all the threads are held. It lasts until the
// release.
void party_survey(struct party *party);
// Stops one thread at a wait, where it holds no lock of the allocator's or the loader's.
MUST_CHECK struct error *party_stop_one(struct party *party, struct tracee **out);
// For a party that holds no other thread.
MUST_CHECK struct error *party_stop_thread(struct party *party, pid_t tid);
MUST_CHECK struct error *party_stop_all(struct party *party);
// Every address at which a member will go on: now, or when a signal handler returns. The result is
// a set, and the caller's.
u64_vec party_positions(const struct party *party);
void party_release(struct party *party); // Lets all go on.
// Sees out the threads that were slow to stop, and the transfers that were cut short, which may
// take as long as their peers like. Returns whether all are done.
bool party_finish(struct party *party, int64_t deadline_ns);
void party_free(struct party *party);
