// The threads of one process that we have stopped.
#pragma once
#include "guard/tracee/transfer.h"

// A thread as it was seen before any was stopped.
struct thread_status {
	uint64_t tid;
	char state;
	struct arch_system_call call;
	uint64_t sp, pc; // 0 if it was running.
	struct sleep_record sleep;
	bool is_in_no_handler;
};

typedef VEC(struct thread_status) status_vec;

struct threads {
	const struct target *target;
	bool is_overdue;     // After many tries: wait longer for a stop, and be less choosy.
	bool cuts_transfers; // Stop even threads that wait in one.
	VEC(struct tracee *) seized;
	VEC(struct transfer *) transfers;
	status_vec scanned; // By ID.
	bool needs_no_wait; // What the borrowed thread will run takes no lock.
	int64_t stopped_ns; // When the first was told to stop.
	int64_t longest_pause_ns;
};

// Does beforehand what would take longest while all threads are held. It lasts until release.
void threads_scan(struct threads *threads);
// Stops one thread at a wait, where it holds no lock of the allocator's or the loader's.
MUST_CHECK struct error *threads_stop_one(struct threads *threads, struct tracee **out);
// While no other thread is held.
MUST_CHECK struct error *threads_stop_thread(struct threads *threads, pid_t tid);
MUST_CHECK struct error *threads_stop_all(struct threads *threads);
// Every address at which a held thread will go on: now, or when a signal handler returns. The
// result is a set, and the caller's.
u64_vec threads_positions(const struct threads *threads);
void threads_release(struct threads *threads); // Lets all go on.
// Waits for the threads that were slow to stop, and the transfers that were cut short, which may
// take as long as their peers like. Returns whether all are done.
bool threads_finish(struct threads *threads, int64_t deadline_ns);
void threads_free(struct threads *threads);
