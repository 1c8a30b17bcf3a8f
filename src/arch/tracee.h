// Makes remote calls: has a thread of another process, stopped under ptrace, call a function or
// make a system call. `memory` is a descriptor of that process's /proc/PID/mem.
//
// Its stack gets a frame like that of a signal handler, and the call ends in the C library's
// sigreturn. So if the tracer dies at any point, the thread still resumes just as it was.
#pragma once
#include "arch/machine.h"
#include "base/vec.h"

// Addresses of code that we borrow from the C library.
struct arch_gadgets {
	uint64_t getpid; // A function returns into this, and the tracer sees the system call.
	uint64_t sigreturn;
	uint64_t other_sigreturn; // libpthread's, where that is a library of its own; or 0.
};

// These look at the library's code, which is loaded at `address`.
bool arch_find_gadgets(const uint8_t *code, size_t size, uint64_t address,
		       struct arch_gadgets *out);
// Given the code of __errno_location: where the offset of errno from the thread pointer lies, or 0.
uint64_t arch_errno_offset_at(const uint8_t *code, size_t size, uint64_t address);
bool arch_is_thread_offset(int64_t offset); // False for one that the loader has yet to fill in.
bool arch_is_libc_thread(int memory, uint64_t thread_pointer); // Whether libc started it.
bool arch_thread_has_shadow_stack(pid_t tid);

bool arch_get_registers(pid_t tid, arch_user_regs *out);
void arch_set_registers(pid_t tid, const arch_user_regs *user);

struct arch_position {
	uint64_t pc, sp, thread_pointer;
};

struct arch_position arch_position_of(const arch_user_regs *user);

struct arch_system_call {
	long number; // -1 if the thread is not in one.
	uint64_t args[6];
	long result;
};

struct arch_system_call arch_system_call_of(const arch_user_regs *user);
// Changes the call that a thread is entering, or the result of the one that it is leaving.
void arch_set_system_call(arch_user_regs *user, const struct arch_system_call *call);
bool arch_will_restart(long result);
// If the stop made a system call fail with EINTR, changes the registers so that the kernel runs it
// again, and returns true. Should a real signal arrive meanwhile, the call still fails as it must.
bool arch_restart_interrupted_call(arch_user_regs *user);

// All that a thread must get back after remote calls.
struct arch_thread_state {
	arch_user_regs user;
	uint64_t signal_mask;
	uint8_t before_pc[8]; // The code there, which tells what a restarted call was.
	uint8_t extra[ARCH_EXTRA_STATE_SIZE]; // The other registers, as ptrace gives them.
	size_t extra_size;
};

// The caller has set `user` and `signal_mask`. Both functions leave the mask to it.
bool arch_save_thread(pid_t tid, int memory, struct arch_thread_state *state);
void arch_restore_thread(pid_t tid, struct arch_thread_state *state);
// An aligned address for `size` bytes below sp that the thread's own code is not using.
uint64_t arch_stack_below(uint64_t sp, size_t size);
// The frame that restores the state, to be written just below `top`. The result is the caller's.
byte_vec arch_call_frame(const struct arch_thread_state *state, const struct arch_gadgets *gadgets,
			 uint64_t top);
// These set the registers for one call, given where that frame starts.
void arch_prepare_call(arch_user_regs *user, uint64_t frame, uint64_t function,
		       const uint64_t args[4]);
void arch_prepare_system_call(arch_user_regs *user, uint64_t frame,
			      const struct arch_gadgets *gadgets,
			      const struct arch_system_call *call);
// For a thread that is leaving a system call: whether that is the end of the remote call.
bool arch_call_has_returned(const arch_user_regs *user, uint64_t frame);

// Has a blocked system call that will restart return to `hook`, the agent's arch_wait_return. That
// passes the note to control_end_wait, and goes on as the thread would have. The kernel still
// restarts the call, or fails it for a signal. If it is hooked already, only the note changes.
enum { ARCH_WAIT_NOTE_SIZE = 16 };
bool arch_hook_wait(arch_user_regs *user, int memory, const struct arch_gadgets *gadgets,
		    uint64_t hook, const void *note);
// The thread's sp without such a hook, or 0 if its stack cannot be read.
uint64_t arch_unhooked_sp(const arch_user_regs *user, int memory, uint64_t hook);

// Where a signal handler will return to, and the mask that it will restore.
struct arch_interruption {
	uint64_t pc, signal_mask;
};

// Whether a handler's frame starts at these words of a stack, of which there are `count`.
bool arch_is_signal_frame(const uint64_t *words, size_t count, const struct arch_gadgets *gadgets,
			  struct arch_interruption *out);
