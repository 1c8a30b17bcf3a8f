// Sends a stopped thread of another process on a detour, from which it finds its own way back.
//
// Its stack gets a frame like that of a signal handler, and the detour ends in the C library's
// sigreturn. So if the tracer dies at any point, the thread still resumes just as it was.
#pragma once
#include "abi/door.h"
#include "base/vec.h"

#include <sys/user.h>

enum { X86_RED_ZONE = 128, X86_XSTATE_ROOM = 16384 };

// Addresses of code in the C library.
struct x86_waypoints {
	uint64_t getpid; // A function returns into this, which tells the tracer that it is done.
	uint64_t sigreturn;
	uint64_t other_sigreturn; // libpthread's, where that is apart; or 0.
};

// Looks in the library's code, which is loaded at `address`.
bool x86_find_waypoints(const uint8_t *code, size_t size, uint64_t address,
			struct x86_waypoints *out);
// Given the code of __errno_location: where the offset of errno from the thread pointer lies, or 0.
uint64_t x86_errno_offset_at(const uint8_t *code, size_t size, uint64_t address);

struct x86_system_call {
	long number; // -1 if the thread is not in one.
	uint64_t args[6];
	long result;
};

struct x86_system_call x86_system_call_of(const struct user_regs_struct *user);
// Changes the call that a thread is entering, or the result of the one that it is leaving.
void x86_set_system_call(struct user_regs_struct *user, const struct x86_system_call *call);
bool x86_will_restart(long result);

struct x86_position {
	uint64_t pc, sp, thread_pointer;
};

struct x86_position x86_position_of(const struct user_regs_struct *user);

struct x86_homecoming {
	struct user_regs_struct user;
	uint8_t before_pc[7]; // The code there, which tells what a restarted call was.
	uint64_t signal_mask;
	uint8_t xstate[X86_XSTATE_ROOM]; // As ptrace gives it.
	size_t xstate_size;
};

// The bytes to write just below `top`. The result is the caller's.
byte_vec x86_detour_frame(const struct x86_homecoming *home, const struct x86_waypoints *waypoints,
			  uint64_t top);
// These set the registers for one leg of the detour, whose frame starts at `frame`.
void x86_aim_at_function(struct user_regs_struct *user, uint64_t frame, uint64_t function,
			 const uint64_t args[4]);
void x86_aim_at_system_call(struct user_regs_struct *user, uint64_t frame,
			    const struct x86_waypoints *waypoints,
			    const struct x86_system_call *call);
// Whether the system call that the thread is leaving ends the leg.
bool x86_leg_is_over(const struct user_regs_struct *user, uint64_t frame);

// What a thread's system call returns into, once its wait is adopted. It lies beneath the red zone.
struct x86_landing {
	uint64_t address; // Of the agent's x86_landing.
	struct adopted_wait wait;
	uint64_t pc; // After the thread's own call.
};

// For a thread whose system call will restart: has it return to the landing, which must then be
// written at the new sp. The kernel still restarts the call, or fails it for a signal, as it would
// have. `next_byte` is the code at the thread's pc.
void x86_aim_at_landing(struct user_regs_struct *user, const struct x86_waypoints *waypoints,
			uint8_t next_byte);

// Where a signal handler will return to, and the mask that it will restore.
struct x86_interruption {
	uint64_t pc, signal_mask;
};

// Whether a handler's frame starts at these words of a stack, of which there are `count`.
bool x86_is_signal_frame(const uint64_t *words, size_t count, const struct x86_waypoints *waypoints,
			 struct x86_interruption *out);
