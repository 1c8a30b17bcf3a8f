// SPDX-License-Identifier: GPL-2.0-or-later
#include "pmu.h"

#include "caches.h"
#include "predictor.h"
#include "report.h"

#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

#define NEVER UINT64_MAX

enum { REPORT_INSTRUCTIONS = 20000 };

struct thread {
	uint64_t counts[SIM_EVENT_COUNT]; // The truth.
	// Nothing needs a closer look until the true count of instructions, or of the sampled
	// event, reaches these.
	uint64_t instruction_alarm, sampled_alarm;
	struct return_stack returns;

	int tid;			    // The kernel's, or 0 if there is no such thread.
	uint64_t extras[SIM_EVENT_COUNT];   // What was planted.
	uint64_t sampled[SIM_EVENT_COUNT];  // The readings at the last sample...
	uint64_t reported[SIM_EVENT_COUNT]; // ...and at the last report.
	uint64_t next_report, next_interrupt, next_delivery; // In true instructions.
	uint64_t next_overflow;				     // As the counter reads.
	uint64_t undelivered; // How much of the sampled event the next sample stands for.
};

Addr pmu_addresses[MAX_ACCESSES];
static uint8_t misses[MAX_ACCESSES]; // Of each of those accesses.

// The running thread is kept at a fixed address, which saves a load in every block.
static struct thread running __attribute__((aligned(64)));
static ThreadId running_id;
static struct thread **parked; // By ThreadId.
static struct predictor predictor;
static uint64_t random_state;

static uint64_t random_up_to(uint64_t most)
{
	random_state += UINT64_C(0x9e3779b97f4a7c15);
	return hash_mix(hash_mix(random_state, settings.seed), 0) % (most + 1);
}

static uint64_t reading(const struct thread *thread, enum simulated_event event)
{
	return settings.planted.events[event].is_dead
		       ? 0
		       : thread->counts[event] + thread->extras[event];
}

static void read_since(const struct thread *thread, uint64_t *previous, uint64_t *differences)
{
	for (unsigned event = 0; event < SIM_EVENT_COUNT; event++) {
		uint64_t now = reading(thread, event);
		differences[event] = now - previous[event];
		previous[event] = now;
	}
}

static void set_alarms(void)
{
	uint64_t extra = running.extras[settings.sampled_event];
	running.instruction_alarm = MIN(running.next_interrupt, running.next_delivery);
	running.sampled_alarm = running.next_overflow - MIN(extra, running.next_overflow);
}

static void add_noise(void)
{
	for (unsigned event = 0; event < SIM_EVENT_COUNT; event++)
		if (settings.planted.events[event].noise)
			running.extras[event] += random_up_to(settings.planted.events[event].noise);
}

static void take_interrupt(void)
{
	running.next_interrupt += settings.interrupt_period;
	running.counts[SIM_INTERRUPTS]++;
	for (unsigned event = 0; event < SIM_EVENT_COUNT; event++)
		running.extras[event] += settings.planted.events[event].per_interrupt;
	add_noise();
}

// The counter runs on, so a late sample does not delay the next. Overflows that come while one
// is on its way share its sample.
static void overflow(void)
{
	uint64_t excess = reading(&running, settings.sampled_event) - running.next_overflow;
	uint64_t counted = (excess / settings.period + 1) * settings.period;
	running.next_overflow += counted;
	running.undelivered += counted;
	if (running.next_delivery == NEVER)
		running.next_delivery =
			running.counts[SIM_INSTRUCTIONS] + settings.planted.skid_min +
			random_up_to(settings.planted.skid_max - settings.planted.skid_min);
}

static void deliver_sample(const struct block *block, const struct step *step)
{
	uint64_t counts[SIM_EVENT_COUNT];
	read_since(&running, running.sampled, counts);
	report_sample(running.tid, block, step->address, running.undelivered, counts);
	running.undelivered = 0;
	running.next_delivery = NEVER;
}

ALWAYS_INLINE void count(event_set events)
{
	for (; events; events &= events - 1)
		running.counts[__builtin_ctz(events)]++;
}

// Counts what the models made of a step's accesses, and returns the misses of the next step.
ALWAYS_INLINE const uint8_t *count_misses(const struct step *step, const uint8_t *missed)
{
	for (unsigned i = 0; i < step->loads + step->stores; i++, missed++) {
		if (!*missed)
			continue;
		count(caches_events(*missed, i >= step->loads));
		if (*missed & MISSED_PAGE)
			for (unsigned event = 0; event < SIM_EVENT_COUNT; event++)
				running.extras[event] +=
					settings.planted.events[event].per_page_fault;
	}
	return missed;
}

// Goes through the block by single steps, so that whatever is due falls on its very instruction.
static __attribute__((noinline)) void retire_stepwise(const struct block *block,
						      event_set mispredictions)
{
	const uint8_t *missed = misses;
	const struct step *last = &block->steps[block->step_count - 1];
	for (const struct step *step = block->steps; step <= last; step++) {
		count(step->events | (step == last ? mispredictions : 0));
		running.counts[SIM_LOADS] += step->loads;
		running.counts[SIM_STORES] += step->stores;
		missed = count_misses(step, missed);
		if (running.counts[SIM_INSTRUCTIONS] >= running.next_interrupt)
			take_interrupt();
		if (reading(&running, settings.sampled_event) >= running.next_overflow)
			overflow();
		if (running.counts[SIM_INSTRUCTIONS] >= running.next_delivery)
			deliver_sample(block, step);
	}
	set_alarms();
}

ALWAYS_INLINE bool reaches_alarm(const struct block *block)
{
	unsigned event = settings.sampled_event;
	return running.counts[SIM_INSTRUCTIONS] + block->counts[SIM_INSTRUCTIONS] >=
		       running.instruction_alarm ||
	       (event < FIXED_EVENTS &&
		running.counts[event] + block->counts[event] >= running.sampled_alarm);
}

ALWAYS_INLINE void count_fixed(const struct block *restrict block)
{
#pragma GCC unroll 8
	for (unsigned event = 0; event < FIXED_EVENTS; event++)
		running.counts[event] += block->counts[event];
}

// For a block that may miss the caches, from this access on.
static __attribute__((noinline)) void retire_searching(const struct block *block, unsigned from,
						       event_set mispredictions)
{
	unsigned missed = 0;
	for (unsigned i = 0; i < from; i++)
		misses[i] = 0;
	for (unsigned i = from; i < block->access_count; i++)
		missed |= misses[i] = caches_access(pmu_addresses[i]);
	bool samples_model = settings.sampled_event >= FIXED_EVENTS;
	if (reaches_alarm(block) || (missed & MISSED_PAGE) ||
	    (block->last_events & EVENT_BIT(SIM_SYSCALLS)) ||
	    (samples_model && (missed || mispredictions))) {
		retire_stepwise(block, mispredictions);
		return;
	}
	count_fixed(block);
	count(mispredictions);
	if (missed) {
		const uint8_t *next = misses;
		for (const struct step *step = block->steps; next < misses + block->access_count;
		     step++)
			next = count_misses(step, next);
	}
}

// Most blocks use only the latest line of each set, surprise nobody and reach no alarm.
ALWAYS_INLINE void retire(const struct block *block, event_set mispredictions, bool is_special)
{
	unsigned quick = 0;
	while (quick < block->access_count && caches_is_latest(pmu_addresses[quick]))
		quick++;
	if (LIKELY(quick == block->access_count && !mispredictions && !is_special &&
		   !reaches_alarm(block)))
		count_fixed(block);
	else
		retire_searching(block, quick, mispredictions);
}

static void retire_unpredicted(const struct block *block, UWord next)
{
	retire(block, 0, block->last_events & EVENT_BIT(SIM_SYSCALLS));
}

static void retire_conditional(const struct block *block, UWord is_taken)
{
	bool is_miss = mispredicts_direction(&predictor, block->last_address, is_taken);
	retire(block, is_miss ? EVENT_BIT(SIM_BRANCH_MISSES) : 0, false);
}

static void retire_indirect_jump(const struct block *block, UWord target)
{
	bool is_miss = mispredicts_target(&predictor, block->last_address, target);
	retire(block, is_miss ? EVENT_BIT(SIM_BRANCH_MISSES) : 0, false);
}

static void retire_call(const struct block *block, UWord target)
{
	expect_return(&running.returns, block->end);
	retire(block, 0, false);
}

static void retire_indirect_call(const struct block *block, UWord target)
{
	expect_return(&running.returns, block->end);
	retire_indirect_jump(block, target);
}

static void retire_return(const struct block *block, UWord target)
{
	retire(block, mispredicts_return(&running.returns, target) ? PREDICTOR_EVENTS : 0, false);
}

retirer *pmu_retirer(enum branch_kind last)
{
	static retirer *const predicting[] = {
		[BRANCH_NONE] = retire_unpredicted,
		[BRANCH_JUMP] = retire_unpredicted,
		[BRANCH_CONDITIONAL] = retire_conditional,
		[BRANCH_INDIRECT_JUMP] = retire_indirect_jump,
		[BRANCH_CALL] = retire_call,
		[BRANCH_INDIRECT_CALL] = retire_indirect_call,
		[BRANCH_RETURN] = retire_return,
	};
	return settings.events & PREDICTOR_EVENTS ? predicting[last] : retire_unpredicted;
}

static struct thread *find_thread(ThreadId id)
{
	if (id == running_id)
		return &running;
	if (!parked[id])
		parked[id] = VG_(calloc)("thread", 1, sizeof(struct thread));
	return parked[id];
}

void pmu_start(void)
{
	parked = VG_(calloc)("threads", VG_N_THREADS, sizeof(struct thread *));
}

void pmu_switch_to(ThreadId id)
{
	ThreadId previous = running_id;
	if (id == previous)
		return;
	running_id = VG_INVALID_THREADID;
	*find_thread(previous) = running;
	running = *find_thread(id);
	running_id = id;
}

void pmu_begin_thread(ThreadId id)
{
	pmu_switch_to(id);
	bool samples = settings.period && !settings.planted.events[settings.sampled_event].is_dead;
	running = (struct thread){
		.tid = VG_(gettid)(),
		.next_interrupt = settings.interrupt_period,
		.next_delivery = NEVER,
		.next_overflow = samples ? settings.period : NEVER,
	};
	add_noise();
	set_alarms();
}

static void report_thread(struct thread *thread)
{
	uint64_t counts[SIM_EVENT_COUNT];
	read_since(thread, thread->reported, counts);
	report_counts(thread->tid, counts);
	thread->next_report = thread->counts[SIM_INSTRUCTIONS] + REPORT_INSTRUCTIONS;
}

void pmu_end_thread(ThreadId id)
{
	struct thread *thread = find_thread(id);
	if (!thread->tid)
		return;
	report_thread(thread);
	report_exit(thread->tid);
	report_flush();
	thread->tid = 0;
}

void pmu_report_progress(void)
{
	if (running.counts[SIM_INSTRUCTIONS] < running.next_report)
		return;
	report_thread(&running);
	report_flush();
}

void pmu_report_all(void)
{
	for (ThreadId id = 1; id < VG_N_THREADS; id++)
		if ((id == running_id || parked[id]) && find_thread(id)->tid)
			report_thread(find_thread(id));
	report_flush();
}

void pmu_restart(ThreadId survivor)
{
	pmu_switch_to(survivor);
	for (ThreadId id = 1; id < VG_N_THREADS; id++)
		if (parked[id])
			parked[id]->tid = 0;
	struct return_stack returns = running.returns;
	pmu_begin_thread(survivor);
	running.returns = returns;
}
