#include "abi/seccomp.h"

#include "arch/machine.h"

#include <linux/audit.h>
#include <string.h>
#include <sys/syscall.h>

static uint32_t compute(uint16_t operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return a / b;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static uint32_t jump(const struct sock_filter *step, uint32_t a, uint32_t b)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return a == b ? step->jt : step->jf;
	case BPF_JGT:
		return a > b ? step->jt : step->jf;
	case BPF_JGE:
		return a >= b ? step->jt : step->jf;
	case BPF_JSET:
		return a & b ? step->jt : step->jf;
	default:
		return step->k;
	}
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call,
		     const uint32_t *memory)
{
	uint32_t word = step->k;
	if (BPF_MODE(step->code) == BPF_ABS)
		memcpy(&word, (const char *)call + MIN(step->k, sizeof(*call) - sizeof(word)),
		       sizeof(word));
	else if (BPF_MODE(step->code) == BPF_MEM)
		word = memory[step->k % BPF_MEMWORDS];
	else if (BPF_MODE(step->code) == BPF_LEN)
		word = sizeof(*call);
	return word;
}

uint32_t seccomp_run(const struct sock_filter *steps, size_t count, const struct seccomp_data *call)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (size_t at = 0; at < count; at++) {
		const struct sock_filter *step = &steps[at];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			a = load(step, call, memory);
			break;
		case BPF_LDX:
			x = load(step, call, memory);
			break;
		case BPF_ST:
		case BPF_STX:
			memory[step->k % BPF_MEMWORDS] = BPF_CLASS(step->code) == BPF_ST ? a : x;
			break;
		case BPF_ALU:
			// The kernel then ends the filter with 0.
			if (BPF_OP(step->code) == BPF_DIV && !operand)
				return SECCOMP_RET_KILL_THREAD;
			a = compute(BPF_OP(step->code), a, operand);
			break;
		case BPF_JMP:
			at += jump(step, a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(step->code) == BPF_A ? a : step->k;
		default:
			if (BPF_MISCOP(step->code) == BPF_TAX)
				x = a;
			else
				a = x;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}

// The kernel takes an action that it does not know for a kill.
bool seccomp_is_fatal(const struct sock_filter *steps, size_t count, int number,
		      const uint64_t args[6])
{
	struct seccomp_data call = { number, ARCH_AUDIT };
	memcpy(call.args, args, sizeof(call.args));
	switch (seccomp_run(steps, count, &call) & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return false;
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		// A remote call ends with it if the tracer dies, and the thread would then crash.
		return number == SYS_rt_sigreturn;
	default:
		return true;
	}
}
