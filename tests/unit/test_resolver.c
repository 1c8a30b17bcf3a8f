// Precise samples, whose address and registers come from different moments, made of our own stack.
#include "arch/frame.h"
#include "arch/machine.h"
#include "base/proc.h"
#include "counters/record/resolver.h"
#include "pmu/existing.h"
#include "unit.h"

#include <ucontext.h>

enum { WORD_BP = 6, WORD_SP, WORD_IP }; // In perf's order.

static uint64_t words[ARCH_REG_COUNT];
static uint8_t copy[64 << 10];

static __attribute__((noinline)) struct sample sample_here(void)
{
	ucontext_t context = { 0 };
	getcontext(&context);
	words[WORD_BP] = context.uc_mcontext.gregs[REG_RBP];
	words[WORD_SP] = context.uc_mcontext.gregs[REG_RSP];
	words[WORD_IP] = context.uc_mcontext.gregs[REG_RIP];
	return (struct sample){
		.pid = getpid(),
		.address = words[WORD_IP],
		.is_precise = true,
		.register_mask = ARCH_SAMPLED_REGISTERS,
		.registers = words,
		.stack = copy,
		.stack_size = proc_read_memory(getpid(), words[WORD_SP], copy, sizeof(copy)),
	};
}

static void assert_whole_with_leaf(const struct sample *sample, const char *leaf)
{
	AUTO(resolver_free) struct resolver *resolver = resolver_new(true, NULL);
	struct sample_sink sink = resolver_sink(resolver, (struct sample_sink){ 0 });
	existing_report(getpid(), &sink);
	const struct stack *stack = resolver_unwind(resolver, sample);
	assert_true(stack->is_whole);
	AUTO_FREE char *name = resolver_name(resolver, &stack->frames[0]);
	require(name && strstr(name, leaf));
}

static void registers_of_the_interrupt_are_unwound_from_where_it_came(void **state)
{
	struct sample sample = sample_here();
	sample.interrupted_at = sample.address;
	sample.address = words[WORD_IP] = (uintptr_t)proc_read_memory;
	assert_whole_with_leaf(&sample, "proc_read_memory");
}

static void registers_from_pebs_are_unwound_as_they_are(void **state)
{
	struct sample sample = sample_here();
	sample.interrupted_at = (uintptr_t)proc_read_memory;
	assert_whole_with_leaf(&sample, "sample_here");
}

RUN_TESTS(TEST(registers_of_the_interrupt_are_unwound_from_where_it_came),
	  TEST(registers_from_pebs_are_unwound_as_they_are))
