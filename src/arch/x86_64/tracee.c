#include "arch/tracee.h"

#include "base/proc.h"

#include <cpuid.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

enum {
	RED_ZONE = 128,
	SYSCALL_SIZE = 2,
	LOAD_NUMBER_SIZE = 5,  // mov eax, NUMBER
	XSTATE_SOFTWARE = 464, // Where the kernel describes the area to itself.
	XSTATE_FEATURES = 512, // The header's set of components that are in use.
	XSTATE_LEAST_SIZE = 576,
	DIRECTION_FLAG = 1 << 10,
	// The kernel's own codes for a call that it will make again, from the first to the last.
	ERESTARTSYS = 512,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,
};

// The kernel's ucontext ends after the first word of the mask.
#define KERNEL_CONTEXT_SIZE (offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t))

static uint64_t find_code(const uint8_t *code, size_t size, uint64_t address, const char *wanted,
			  size_t length)
{
	const uint8_t *found = memmem(code, size, wanted, length);
	return found ? address + (found - code) : 0;
}

bool arch_find_gadgets(const uint8_t *code, size_t size, uint64_t address, struct arch_gadgets *out)
{
	// mov eax, SYS_getpid; syscall; ret
	out->getpid = find_code(code, size, address, "\xb8\x27\0\0\0\x0f\x05\xc3", 8);
	// mov rax, SYS_rt_sigreturn; syscall
	out->sigreturn = find_code(code, size, address, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);
	return out->getpid && out->sigreturn;
}

// A syscall instruction, and then a return.
static uint64_t system_call_code(const struct arch_gadgets *gadgets)
{
	return gadgets->getpid + LOAD_NUMBER_SIZE;
}

uint64_t arch_errno_offset_at(const uint8_t *code, size_t size, uint64_t address)
{
	enum { LOAD_SIZE = 7 }; // mov rax, [rip + distance]
	enum { REACH = 16 };	// It comes first, but for an endbr64 or a frame's set-up.
	if (size < REACH + LOAD_SIZE)
		return 0;
	uint64_t load = find_code(code, REACH, address, "\x48\x8b\x05", 3);
	if (!load)
		return 0;
	int32_t distance;
	memcpy(&distance, code + (load - address) + 3, sizeof(distance));
	return load + LOAD_SIZE + distance;
}

// Thread variables lie below the pointer.
bool arch_is_thread_offset(int64_t offset)
{
	return offset < 0;
}

static bool peek(int memory, uint64_t address, void *buffer, size_t size)
{
	return pread(memory, buffer, size, (off_t)address) == (ssize_t)size;
}

// The ABI has the first word there point to itself.
bool arch_is_libc_thread(int memory, uint64_t thread_pointer)
{
	uint64_t self;
	return peek(memory, thread_pointer, &self, sizeof(self)) && self == thread_pointer;
}

bool arch_thread_has_shadow_stack(pid_t tid)
{
	AUTO_FREE char *features = proc_status_text(tid, "x86_Thread_features");
	return features && strstr(features, "shstk");
}

bool arch_get_registers(pid_t tid, arch_user_regs *out)
{
	return ptrace(PTRACE_GETREGS, tid, NULL, out) == 0;
}

void arch_set_registers(pid_t tid, const arch_user_regs *user)
{
	ptrace(PTRACE_SETREGS, tid, NULL, user);
}

struct arch_system_call arch_system_call_of(const arch_user_regs *user)
{
	return (struct arch_system_call){
		(long)user->orig_rax,
		{ user->rdi, user->rsi, user->rdx, user->r10, user->r8, user->r9 },
		(long)user->rax,
	};
}

void arch_set_system_call(arch_user_regs *user, const struct arch_system_call *call)
{
	user->orig_rax = call->number;
	user->rdi = call->args[0];
	user->rsi = call->args[1];
	user->rdx = call->args[2];
	user->r10 = call->args[3];
	user->r8 = call->args[4];
	user->r9 = call->args[5];
	user->rax = call->result;
}

bool arch_will_restart(long result)
{
	return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

bool arch_restart_interrupted_call(arch_user_regs *user)
{
	// close has already released its descriptor, and sigreturn's result is the program's rax.
	if ((long)user->orig_rax < 0 || (long)user->rax != -EINTR || user->orig_rax == SYS_close ||
	    user->orig_rax == SYS_rt_sigreturn)
		return false;
	user->rax = -ERESTARTNOHAND;
	return true;
}

struct arch_position arch_position_of(const arch_user_regs *user)
{
	return (struct arch_position){ user->rip, user->rsp, user->fs_base };
}

bool arch_save_thread(pid_t tid, int memory, struct arch_thread_state *state)
{
	struct iovec xstate = { state->extra, sizeof(state->extra) };
	bool is_saved = ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &xstate) == 0;
	state->extra_size = xstate.iov_len;
	return is_saved && peek(memory, state->user.rip - sizeof(state->before_pc),
				state->before_pc, sizeof(state->before_pc));
}

void arch_restore_thread(pid_t tid, struct arch_thread_state *state)
{
	ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE,
	       &(struct iovec){ state->extra, state->extra_size });
	arch_set_registers(tid, &state->user);
}

uint64_t arch_stack_below(uint64_t sp, size_t size)
{
	return ROUND_DOWN(sp - RED_ZONE - size, 16);
}

// sigreturn restarts nothing, and forgets how long a wait had left, so the call is made anew.
static arch_user_regs rewound(const struct arch_thread_state *state)
{
	arch_user_regs user = state->user;
	if ((long)user.orig_rax < 0 || !arch_will_restart((long)user.rax))
		return user;
	user.rax = user.orig_rax;
	user.rip -= SYSCALL_SIZE;
	const uint8_t *load =
		state->before_pc + sizeof(state->before_pc) - SYSCALL_SIZE - LOAD_NUMBER_SIZE;
	uint32_t number;
	memcpy(&number, load + 1, sizeof(number));
	if (user.rax == SYS_restart_syscall && *load == 0xb8)
		user.rax = number;
	return user;
}

static ucontext_t context_of(const struct arch_thread_state *state, uint64_t xstate_address)
{
	arch_user_regs user = rewound(state);
	ucontext_t context = {
		// These flags are invalid together, so the thread keeps its signal stack.
		.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
		.uc_mcontext.fpregs = (void *)xstate_address,
	};
	uint64_t segments = user.cs | user.ss << 48;
	const uint64_t in_order[] = { user.r8,	user.r9,  user.r10,    user.r11, user.r12,
				      user.r13, user.r14, user.r15,    user.rdi, user.rsi,
				      user.rbp, user.rbx, user.rdx,    user.rax, user.rcx,
				      user.rsp, user.rip, user.eflags, segments };
	memcpy(context.uc_mcontext.gregs, in_order, sizeof(in_order));
	memcpy(&context.uc_sigmask, &state->signal_mask, sizeof(state->signal_mask));
	return context;
}

// ptrace gives room for every component, but sigreturn refuses more than the thread may use.
static struct _fpx_sw_bytes describe_xstate(const struct arch_thread_state *state)
{
	struct _fpx_sw_bytes area = { FP_XSTATE_MAGIC1, .xstate_size = XSTATE_LEAST_SIZE };
	memcpy(&area.xstate_bv, state->extra + XSTATE_FEATURES, sizeof(area.xstate_bv));
	for (unsigned component = 2; component < 64; component++) {
		unsigned size, offset, unused;
		if ((area.xstate_bv >> component & 1) &&
		    __get_cpuid_count(0xd, component, &size, &offset, &unused, &unused))
			area.xstate_size = MAX(area.xstate_size, offset + size);
	}
	area.xstate_bv |= 3; // x87 and SSE.
	area.xstate_size = MIN(area.xstate_size, state->extra_size);
	area.extended_size = area.xstate_size + FP_XSTATE_MAGIC2_SIZE;
	return area;
}

byte_vec arch_call_frame(const struct arch_thread_state *state, const struct arch_gadgets *gadgets,
			 uint64_t top)
{
	struct _fpx_sw_bytes area = describe_xstate(state);
	uint64_t xstate = ROUND_DOWN(top - area.extended_size, 64);
	ucontext_t context = context_of(state, xstate);
	const uint64_t returns[] = { gadgets->getpid, gadgets->sigreturn };
	// The kernel wants room for a siginfo after the context, and a callee an aligned stack.
	uint64_t frame =
		ROUND_DOWN(xstate - sizeof(siginfo_t) - KERNEL_CONTEXT_SIZE - sizeof(returns), 16) -
		8;

	byte_vec bytes = { 0 };
	uint8_t *start = vec_extend(&bytes, top - frame), *saved = start + (xstate - frame);
	memcpy(mempcpy(start, returns, sizeof(returns)), &context, KERNEL_CONTEXT_SIZE);
	memcpy(saved, state->extra, area.xstate_size);
	memcpy(saved + XSTATE_SOFTWARE, &area, sizeof(area));
	memcpy(saved + area.xstate_size, &(uint32_t){ FP_XSTATE_MAGIC2 }, FP_XSTATE_MAGIC2_SIZE);
	return bytes;
}

void arch_prepare_call(arch_user_regs *user, uint64_t frame, uint64_t function,
		       const uint64_t args[4])
{
	arch_set_system_call(user, &(struct arch_system_call){ -1, { args[0], args[1], args[2] } });
	user->rcx = args[3];
	user->rip = function;
	user->rsp = frame;
	user->eflags &= ~DIRECTION_FLAG;
}

void arch_prepare_system_call(arch_user_regs *user, uint64_t frame,
			      const struct arch_gadgets *gadgets,
			      const struct arch_system_call *call)
{
	arch_set_system_call(user, call);
	user->orig_rax = -1;
	user->rax = call->number;
	user->rip = system_call_code(gadgets);
	user->rsp = frame + sizeof(uint64_t);
}

bool arch_call_has_returned(const arch_user_regs *user, uint64_t frame)
{
	return user->rsp == frame + sizeof(uint64_t);
}

// As wait_return.S reads it. It lies beneath the red zone.
struct hooked_wait {
	uint64_t hook;
	uint8_t note[ARCH_WAIT_NOTE_SIZE];
	uint64_t pc; // After the thread's own system call.
};

uint64_t arch_unhooked_sp(const arch_user_regs *user, int memory, uint64_t hook)
{
	uint64_t top;
	if (!peek(memory, user->rsp, &top, sizeof(top)))
		return 0;
	return top == hook ? user->rsp + sizeof(struct hooked_wait) + RED_ZONE : user->rsp;
}

bool arch_hook_wait(arch_user_regs *user, int memory, const struct arch_gadgets *gadgets,
		    uint64_t hook, const void *note)
{
	enum { RETURN = 0xc3 };
	struct hooked_wait frame;
	uint8_t next_byte;
	if (!peek(memory, user->rsp, &frame, sizeof(frame)) ||
	    !peek(memory, user->rip, &next_byte, sizeof(next_byte)))
		return false;
	if (frame.hook != hook) {
		frame = (struct hooked_wait){ hook, .pc = user->rip };
		user->rsp -= RED_ZONE + sizeof(frame);
		// From 2.41, glibc cancels a blocked thread only if it is at libc's one cancellable
		// system call. That is followed by a return, so the thread can stay there.
		if (next_byte != RETURN)
			user->rip = system_call_code(gadgets) + SYSCALL_SIZE;
	}
	memcpy(frame.note, note, sizeof(frame.note));
	return pwrite(memory, &frame, sizeof(frame), (off_t)user->rsp) == sizeof(frame);
}

bool arch_is_signal_frame(const uint64_t *words, size_t count, const struct arch_gadgets *gadgets,
			  struct arch_interruption *out)
{
	bool is_restorer = words[0] == gadgets->sigreturn ||
			   (words[0] && words[0] == gadgets->other_sigreturn);
	if (!is_restorer || (count - 1) * sizeof(*words) < KERNEL_CONTEXT_SIZE)
		return false;
	const uint64_t *context = words + 1;
	out->pc = context[offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]) / sizeof(*words)];
	out->signal_mask = context[offsetof(ucontext_t, uc_sigmask) / sizeof(*words)];
	return true;
}
