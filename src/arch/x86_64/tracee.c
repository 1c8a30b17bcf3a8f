#include "arch/tracee.h"

#include <cpuid.h>
#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
	SYSCALL_SIZE = 2,
	LOAD_NUMBER_SIZE = 5,  // mov eax, NUMBER
	XSTATE_SOFTWARE = 464, // Where the kernel describes the area to itself.
	XSTATE_FEATURES = 512, // The header's set of components that are in use.
	XSTATE_LEAST_SIZE = 576,
	DIRECTION_FLAG = 1 << 10,
	// The first and last of the kernel's own codes for a call that it will make again.
	ERESTARTSYS = 512,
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

// It makes any, and returns.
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

struct arch_position arch_position_of(const arch_user_regs *user)
{
	return (struct arch_position){ user->rip, user->rsp, user->fs_base };
}

// sigreturn restarts nothing, and forgets how long a wait had left, so the call is made anew.
static arch_user_regs rewound(const struct arch_thread_state *home)
{
	arch_user_regs user = home->user;
	if ((long)user.orig_rax < 0 || !arch_will_restart((long)user.rax))
		return user;
	user.rax = user.orig_rax;
	user.rip -= SYSCALL_SIZE;
	uint32_t number;
	memcpy(&number, home->before_pc + 1, sizeof(number));
	if (user.rax == SYS_restart_syscall && home->before_pc[0] == 0xb8)
		user.rax = number;
	return user;
}

static ucontext_t context_of(const struct arch_thread_state *home, uint64_t xstate_address)
{
	arch_user_regs user = rewound(home);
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
	memcpy(&context.uc_sigmask, &home->signal_mask, sizeof(home->signal_mask));
	return context;
}

// ptrace gives room for every component, but sigreturn refuses more than the thread may use.
static struct _fpx_sw_bytes describe_xstate(const struct arch_thread_state *home)
{
	struct _fpx_sw_bytes area = { FP_XSTATE_MAGIC1, .xstate_size = XSTATE_LEAST_SIZE };
	memcpy(&area.xstate_bv, home->xstate + XSTATE_FEATURES, sizeof(area.xstate_bv));
	for (unsigned component = 2; component < 64; component++) {
		unsigned size, offset, unused;
		if ((area.xstate_bv >> component & 1) &&
		    __get_cpuid_count(0xd, component, &size, &offset, &unused, &unused))
			area.xstate_size = MAX(area.xstate_size, offset + size);
	}
	area.xstate_bv |= 3; // x87 and SSE.
	area.xstate_size = MIN(area.xstate_size, home->xstate_size);
	area.extended_size = area.xstate_size + FP_XSTATE_MAGIC2_SIZE;
	return area;
}

byte_vec arch_call_frame(const struct arch_thread_state *home, const struct arch_gadgets *gadgets,
			 uint64_t top)
{
	struct _fpx_sw_bytes area = describe_xstate(home);
	uint64_t xstate = (top - area.extended_size) / 64 * 64;
	ucontext_t context = context_of(home, xstate);
	const uint64_t returns[] = { gadgets->getpid, gadgets->sigreturn };
	// The kernel wants room for a siginfo after the context, and a callee an aligned stack.
	uint64_t frame =
		(xstate - sizeof(siginfo_t) - KERNEL_CONTEXT_SIZE - sizeof(returns)) / 16 * 16 - 8;

	byte_vec bytes = { 0 };
	uint8_t *start = vec_extend(&bytes, top - frame), *saved = start + (xstate - frame);
	memcpy(mempcpy(start, returns, sizeof(returns)), &context, KERNEL_CONTEXT_SIZE);
	memcpy(saved, home->xstate, area.xstate_size);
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

// From 2.41, glibc cancels a blocked thread only if it is at libc's one cancellable system call.
// That is followed by a return, so the thread can stay there.
void arch_hook_wait_return(arch_user_regs *user, const struct arch_gadgets *gadgets,
			   uint8_t next_byte)
{
	enum { RETURN = 0xc3 };
	_Static_assert(sizeof(struct adopted_wait) == 16, "landing.S counts on it");
	if (next_byte != RETURN)
		user->rip = system_call_code(gadgets) + SYSCALL_SIZE;
	user->rsp -= ARCH_RED_ZONE + sizeof(struct arch_wait_frame);
}

bool arch_call_has_returned(const arch_user_regs *user, uint64_t frame)
{
	return user->rsp == frame + sizeof(uint64_t);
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
