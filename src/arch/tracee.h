// Sends a stopped thread of another process on a detour, from which it finds its own way back.
//
// Its stack gets a frame like that of a signal handler, and the detour ends in the C library's
// sigreturn. So if the tracer dies at any point, the thread still resumes just as it was.
#pragma once
#include "abi/control.h"
#include "arch/machine.h"
#include "base/vec.h"

enum { ARCH_RED_ZONE = 128, ARCH_EXTENDED_ROOM = 16384 };

// Addresses of code in the C library.
struct arch_gadgets {
	uint64_t getpid; // A function returns into this, which tells the tracer that it is done.
	uint64_t sigreturn;
	uint64_t other_sigreturn; // libpthread's, where that is apart; or 0.
};

// Looks in the library's code, which is loaded at `address`.
bool arch_find_gadgets(const uint8_t *code, size_t size, uint64_t address,
		       struct arch_gadgets *out);
// Given the code of __errno_location: where the offset of errno from the thread pointer lies, or 0.
uint64_t arch_errno_offset_at(const uint8_t *code, size_t size, uint64_t address);

struct arch_system_call {
	long number; // -1 if the thread is not in one.
	uint64_t args[6];
	long result;
};

struct arch_system_call arch_system_call_of(const arch_user_regs *user);
// Changes the call that a thread is entering, or the result of the one that it is leaving.
void arch_set_system_call(arch_user_regs *user, const struct arch_system_call *call);
bool arch_will_restart(long result);

struct arch_position {
	uint64_t pc, sp, thread_pointer;
};

struct arch_position arch_position_of(const arch_user_regs *user);

struct arch_thread_state {
	arch_user_regs user;
	uint8_t before_pc[7]; // The code there, which tells what a restarted call was.
	uint64_t signal_mask;
	uint8_t xstate[ARCH_EXTENDED_ROOM]; // As ptrace gives it.
	size_t xstate_size;
};

// The bytes to write just below `top`. The result is the caller's.
byte_vec arch_call_frame(const struct arch_thread_state *home, const struct arch_gadgets *gadgets,
			 uint64_t top);
// These set the registers for one leg of the detour, whose frame starts at `frame`.
void arch_prepare_call(arch_user_regs *user, uint64_t frame, uint64_t function,
		       const uint64_t args[4]);
void arch_prepare_system_call(arch_user_regs *user, uint64_t frame,
			      const struct arch_gadgets *gadgets,
			      const struct arch_system_call *call);
// Whether the system call that the thread is leaving ends the leg.
bool arch_call_has_returned(const arch_user_regs *user, uint64_t frame);

// What a thread's system call returns into, once its wait is adopted. It lies beneath the red zone.
struct arch_wait_frame {
	uint64_t address; // Of the agent's arch_wait_return.
	struct adopted_wait wait;
	uint64_t pc; // After the thread's own call.
};

// For a thread whose system call will restart: has it return to the landing, which must then be
// written at the new sp. The kernel still restarts the call, or fails it for a signal, as it would
// have. `next_byte` is the code at the thread's pc.
void arch_hook_wait_return(arch_user_regs *user, const struct arch_gadgets *gadgets,
			   uint8_t next_byte);

// Where a signal handler will return to, and the mask that it will restore.
struct arch_interruption {
	uint64_t pc, signal_mask;
};

// Whether a handler's frame starts at these words of a stack, of which there are `count`.
bool arch_is_signal_frame(const uint64_t *words, size_t count, const struct arch_gadgets *gadgets,
			  struct arch_interruption *out);
