// Reads the slots, and follows every unit that runs too long.
#pragma once
#include "guard/watch/pending.h"

struct watchdog;
// Borrows its arguments. It may add to `alarms`, an epoll set, what should make it run at once.
struct watchdog *watchdog_new(struct shmem *shmem, const struct profile *profile,
			      struct recorder *recorder, enum perf_access perf, bool names_peers,
			      int alarms);
// Reports what is still open, as unfinished. The recorder must stop before watchdog_free.
void watchdog_finish(struct watchdog *watchdog);
void watchdog_free(struct watchdog *watchdog);

// When to run next, on the monotonic clock. With slack, any time up to that much later will do.
struct wake {
	int64_t at_ns, slack_ns;
};

struct wake watchdog_run(struct watchdog *watchdog);
// It slept on past its time, for a reason that would have held up the program too.
void watchdog_note_late_wake(struct watchdog *watchdog, int64_t from_ns, int64_t to_ns);
// The program has been told to end, so what it starts from now on may be its shut-down.
void watchdog_note_end_request(struct watchdog *watchdog);
