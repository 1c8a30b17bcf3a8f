#include "guard/link/ticks.h"

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/file.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/auxv.h>

#define CLOCK_SOURCES "/sys/devices/system/clocksource/clocksource0/"

struct clock_pair {
	int64_t ns;
	uint64_t ticks;
};

// Of a few tries, the one least stretched by an interrupt.
static struct clock_pair read_both_clocks(void)
{
	struct clock_pair best = { 0 };
	uint64_t shortest = UINT64_MAX;
	for (int i = 0; i < 8; i++) {
		uint64_t before = arch_ticks();
		int64_t ns = clock_now_ns();
		uint64_t length = arch_ticks() - before;
		if (length < shortest) {
			shortest = length;
			best = (struct clock_pair){ ns, before + length / 2 };
		}
	}
	return best;
}

static double measure_per_ns(void)
{
	struct clock_pair start = read_both_clocks();
	poll(NULL, 0, 2);
	struct clock_pair end = read_both_clocks();
	return (double)(end.ticks - start.ticks) / (double)(end.ns - start.ns);
}

static bool lists_counter(const char *file)
{
	char names[256] = "";
	file_read_into(names, sizeof(names), CLOCK_SOURCES "%s", file);
	for (char *rest = names, *name; (name = strsep(&rest, " \n"));)
		if (strcmp(name, ARCH_CLOCK_SOURCE) == 0)
			return true;
	return false;
}

// The kernel compares the CPUs' counters with each other and with another clock, and withdraws a
// counter that fails. A guest may prefer the hypervisor's clock even so, and the counter is then
// sound only if the hypervisor promises to keep its rate.
static bool is_counter_trusted(void)
{
	return lists_counter("current_clocksource") ||
	       (lists_counter("available_clocksource") && arch_ticks_are_invariant());
}

// Every process has the same vDSO.
static uint32_t find_vdso_clock(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function = vdso ? dlsym(vdso, ARCH_VDSO_CLOCK) : NULL;
	return function ? (uintptr_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

double ticks_choose(struct board *board)
{
	if (is_counter_trusted())
		return measure_per_ns();
	board->uses_kernel_clock = true;
	board->vdso_clock = find_vdso_clock();
	return 1;
}

uint64_t ticks_now(const struct board *board)
{
	return board->uses_kernel_clock ? (uint64_t)clock_now_ns() : arch_ticks();
}
