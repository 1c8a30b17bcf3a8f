// Sees which thread ends another's wait, by the scheduler's tracepoint. That is the only evidence
// of who held a semaphore, a condition variable or a database's row lock. It takes root.
#pragma once
#include "base/vec.h"
#include "binary/unwind/capture.h"

struct waker_setup {
	int alarms; // An epoll set that each wake-up makes ready, since the waker may soon be gone.
	int tracepoint; // Its ID; 0 until it is looked up, and -1 if it cannot be had.
	unsigned open_count;
};

struct waker_watch;
bool waker_is_allowed(struct waker_setup *setup);
// NULL if it is not allowed, or too many are open.
struct waker_watch *waker_open(struct waker_setup *setup, pid_t tid);
void waker_close(struct waker_setup *setup, struct waker_watch *watch); // Accepts NULL.

struct wakeup {
	pid_t pid;	   // Of the waker, whose thread is the capture's.
	int64_t waited_ns; // Since the wake-up before it, or since the watch was opened.
};

// The next wake-up that a thread caused, and not a timer or a device.
bool waker_next(struct waker_watch *watch, struct wakeup *wakeup, struct capture *capture);
