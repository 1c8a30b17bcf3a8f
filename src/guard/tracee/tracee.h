// One thread under ptrace. Between any two steps here the tracer may die, and the kernel then lets
// the thread go on as if nothing had happened. Only for a short-lived process that has blocked
// SIGCHLD, and has no use for SIGALRM.
#pragma once
#include "guard/tracee/timeout.h"

enum tracee_state {
	TRACEE_RUNNING,
	TRACEE_STOPPED,	  // In its own code, or on its way out of a system call.
	TRACEE_ENTERING,  // On its way into one.
	TRACEE_SUSPENDED, // By job control.
	TRACEE_GONE,	  // It has ended, or been released.
};

struct tracee {
	const struct target *target;
	pid_t tid;
	enum tracee_state state;
	bool is_leaving_call; // The stop is that at a system call's exit.
	int held_signal;      // One that it was about to get.
	arch_user_regs user;
	struct sleep_record sleep; // Until its first stop.
	// For remote calls: where their frame starts, and the state to restore. Otherwise NULL.
	uint64_t frame;
	struct arch_thread_state *saved;
};

// Returns 0 or an errno. It does not wait for the thread to stop.
int tracee_seize(const struct target *target, pid_t tid, struct tracee *out);
void tracee_interrupt(const struct tracee *tracee);
// Notes a stop, if there is one. Returns whether the thread is no longer running.
bool tracee_poll(struct tracee *tracee);
// Sleeps until some tracee changes. False once the deadline has passed.
bool tracee_await_any(int64_t deadline_ns);
bool tracee_await(struct tracee *tracee, int64_t deadline_ns);
void tracee_step(struct tracee *tracee); // On to the next entry or exit of a system call.
void tracee_store_registers(const struct tracee *tracee);
uint64_t tracee_signal_mask(const struct tracee *tracee);
bool tracee_has_handler_to_run(const struct tracee *tracee); // For a signal that is pending.
// Also restores its state after remote calls.
void tracee_release(struct tracee *tracee);
// Whether some thread that was seized can be let go only by our exit.
bool tracee_any_is_left(void);

// Prepares for remote calls, with `scratch_size` bytes of its stack for our use. Returns their
// address, or 0 if there is no room for that and `stack_size` more.
uint64_t tracee_save_state(struct tracee *tracee, size_t scratch_size, size_t stack_size);
// Rewrites the frame, after a change to `saved`.
bool tracee_write_frame(struct tracee *tracee, uint64_t scratch);
void tracee_start_system_call(struct tracee *tracee, const struct arch_system_call *call);
bool tracee_call_has_returned(const struct tracee *tracee);
