#include "agent/clock.h"

#include <link.h>

static uintptr_t vdso;

static int note_vdso(struct dl_phdr_info *module, size_t size, void *unused)
{
	if (strcmp(module->dlpi_name, "linux-vdso.so.1") == 0)
		vdso = module->dlpi_addr;
	return vdso != 0;
}

void clock_find_vdso(void)
{
	dl_iterate_phdr(note_vdso, NULL);
}

static int ask_kernel(clockid_t clock, struct timespec *now)
{
	return (int)SYS(clock_gettime, clock, now);
}

// Not libc's clock_gettime, which the program may have replaced. The vDSO uses no vector register.
void clock_choose(void)
{
	const struct board *board = agent.board;
	if (!board->uses_kernel_clock)
		agent.kernel_clock = NULL;
	else if (vdso && board->vdso_clock)
		agent.kernel_clock = (void *)(vdso + board->vdso_clock);
	else
		agent.kernel_clock = ask_kernel;
}

ARCH_HOOK __attribute__((used)) void clock_read_kernel(uint64_t *ns)
{
	struct timespec now = { 0 };
	agent.kernel_clock(CLOCK_MONOTONIC, &now);
	*ns = now.tv_sec * NS_PER_S + now.tv_nsec;
}
