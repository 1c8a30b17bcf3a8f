// SPDX-License-Identifier: GPL-2.0-or-later
#include "pmu.h"

#include "caches.h"
#include "predictor.h"
#include "report.h"
#include "x86.h"

#include <pub_tool_libcproc.h>
#include <pub_tool_threadstate.h>

#define NEVER UINT64_MAX

enum { REPORT_INSTRUCTIONS = 20000 };

struct thread {
	uint64_t counts[SIM_EVENT_COUNT]; // The truth, but for what `quick` holds.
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

// What the running thread has done on the quick path, which looks at whole blocks only.
static struct {
	// Counted down from what was granted. Until one is negative, nothing is due.
	fixed_counts room, granted;
	uint64_t mispredictions;
	uint64_t misses[2][MISSED_COMBINATIONS]; // Of loads, and of stores.
	bool has_misses;
} quick;
// Whether a sample may fall due at one of these, which keeps it off the quick path.
static bool watches_misses, watches_mispredictions;

static struct thread running;
static ThreadId running_id;
static struct thread **stopped_threads; // By ThreadId.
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

static void count(event_set events, uint64_t times)
{
	for (; events; events &= events - 1)
		running.counts[__builtin_ctz(events)] += times;
}

static void count_misses(unsigned missed, bool is_store, uint64_t times)
{
	count(caches_events(missed, is_store), times);
	for (unsigned event = 0; (missed & MISSED_PAGE) && event < SIM_EVENT_COUNT; event++)
		running.extras[event] += times * settings.planted.events[event].per_page_fault;
}

// Brings the running thread's counts up to date.
static void settle(void)
{
	for (unsigned event = 0; event < FIXED_EVENTS; event++)
		running.counts[event] += quick.granted[event] - quick.room[event];
	quick.granted = quick.room;
	running.counts[SIM_BRANCH_MISSES] += quick.mispredictions;
	quick.mispredictions = 0;
	for (unsigned missed = MISSED_L1; quick.has_misses && missed < MISSED_COMBINATIONS;
	     missed += 2) {
		for (unsigned is_store = 0; is_store < 2; is_store++) {
			if (quick.misses[is_store][missed])
				count_misses(missed, is_store, quick.misses[is_store][missed]);
			quick.misses[is_store][missed] = 0;
		}
	}
	quick.has_misses = false;
}

static void limit_room(enum simulated_event event, uint64_t until_due)
{
	if (until_due <= (uint64_t)quick.room[event])
		quick.room[event] = (int16_t)(until_due - 1);
}

// For a thread that is settled.
static void grant_room(void)
{
	enum simulated_event sampled = settings.sampled_event;
	quick.room = (fixed_counts){ 0 } + INT16_MAX;
	limit_room(SIM_INSTRUCTIONS, MIN(running.next_interrupt, running.next_delivery) -
					     running.counts[SIM_INSTRUCTIONS]);
	uint64_t now = reading(&running, sampled);
	if (now >= running.next_overflow) // By noise, before the first instruction.
		limit_room(SIM_INSTRUCTIONS, 1);
	else if ((unsigned)sampled < FIXED_EVENTS)
		limit_room(sampled, running.next_overflow - now);
	quick.granted = quick.room;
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

// Goes through the block by single steps, so that whatever is due falls on its very instruction.
static __attribute__((noinline)) void retire_stepwise(const struct block *block,
						      event_set mispredictions)
{
	settle();
	const Addr *address = pmu_addresses;
	const struct step *last = &block->steps[block->step_count - 1];
	for (const struct step *step = block->steps; step <= last; step++) {
		count(step->events | (step == last ? mispredictions : 0), 1);
		running.counts[SIM_LOADS] += step->loads;
		running.counts[SIM_STORES] += step->stores;
		for (unsigned i = 0; block->access_count && i < step->loads + step->stores;
		     i++, address++)
			if (!caches_hit(*address))
				count_misses(caches_miss(*address), i >= step->loads, 1);
		if (running.counts[SIM_INSTRUCTIONS] >= running.next_interrupt)
			take_interrupt();
		if (reading(&running, settings.sampled_event) >= running.next_overflow)
			overflow();
		if (running.counts[SIM_INSTRUCTIONS] >= running.next_delivery)
			deliver_sample(block, step);
	}
	grant_room();
}

static __attribute__((noinline)) void tally_misses(const struct block *block, unsigned from)
{
	quick.has_misses = true;
	for (unsigned i = from; i < block->access_count; i++)
		if (!caches_hit(pmu_addresses[i]))
			quick.misses[(block->stores >> i) & 1][caches_miss(pmu_addresses[i])]++;
}

ALWAYS_INLINE void retire(const struct block *block, bool is_mispredicted)
{
	unsigned hits = 0;
	while (hits < block->access_count && caches_hit(pmu_addresses[hits]))
		hits++;
	bool has_miss = hits < block->access_count;
	fixed_counts room = quick.room - block->counts;
	if (UNLIKELY(x86_any_negative(room) || (watches_misses && has_miss) ||
		     (watches_mispredictions && is_mispredicted))) {
		retire_stepwise(block, is_mispredicted ? EVENT_BIT(SIM_BRANCH_MISSES) : 0);
		return;
	}
	quick.room = room;
	quick.mispredictions += is_mispredicted;
	if (has_miss)
		tally_misses(block, hits);
}

static void retire_unpredicted(const struct block *block, UWord next)
{
	retire(block, false);
}

static void retire_syscall(const struct block *block, UWord next)
{
	retire_stepwise(block, 0);
}

static void retire_conditional(const struct block *block, UWord is_taken)
{
	retire(block, mispredicts_direction(&predictor, block->last_address, is_taken));
}

static void retire_indirect_jump(const struct block *block, UWord target)
{
	retire(block, mispredicts_target(&predictor, block->last_address, target));
}

static void retire_call(const struct block *block, UWord target)
{
	expect_return(&running.returns, block->end);
	retire(block, false);
}

static void retire_indirect_call(const struct block *block, UWord target)
{
	expect_return(&running.returns, block->end);
	retire_indirect_jump(block, target);
}

static void retire_return(const struct block *block, UWord target)
{
	if (mispredicts_return(&running.returns, target))
		retire_stepwise(block, PREDICTOR_EVENTS);
	else
		retire(block, false);
}

retirer *pmu_retirer(enum branch_kind last, bool is_syscall)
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
	if (is_syscall)
		return retire_syscall;
	return settings.events & PREDICTOR_EVENTS ? predicting[last] : retire_unpredicted;
}

static struct thread *find_thread(ThreadId id)
{
	if (id == running_id)
		return &running;
	if (!stopped_threads[id])
		stopped_threads[id] = VG_(calloc)("thread", 1, sizeof(struct thread));
	return stopped_threads[id];
}

void pmu_start(void)
{
	stopped_threads = VG_(calloc)("threads", VG_N_THREADS, sizeof(struct thread *));
	enum simulated_event sampled = settings.sampled_event;
	watches_mispredictions = settings.period && sampled == SIM_BRANCH_MISSES;
	watches_misses = settings.period && ((EVENT_BIT(sampled) & CACHE_EVENTS) ||
					     settings.planted.events[sampled].per_page_fault);
}

void pmu_switch_to(ThreadId id)
{
	ThreadId previous = running_id;
	if (id == previous)
		return;
	settle();
	running_id = VG_INVALID_THREADID;
	*find_thread(previous) = running;
	running = *find_thread(id);
	running_id = id;
	grant_room();
}

void pmu_begin_thread(ThreadId id)
{
	pmu_switch_to(id);
	settle();
	bool samples = settings.period && !settings.planted.events[settings.sampled_event].is_dead;
	running = (struct thread){
		.tid = VG_(gettid)(),
		.next_interrupt = settings.interrupt_period,
		.next_delivery = NEVER,
		.next_overflow = samples ? settings.period : NEVER,
	};
	add_noise();
	grant_room();
}

void pmu_read(uint64_t counts[SIM_EVENT_COUNT])
{
	settle();
	for (unsigned event = 0; event < SIM_EVENT_COUNT; event++)
		counts[event] = reading(&running, event);
}

static void report_thread(struct thread *thread)
{
	uint64_t counts[SIM_EVENT_COUNT];
	settle();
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
	settle();
	if (running.counts[SIM_INSTRUCTIONS] < running.next_report)
		return;
	report_thread(&running);
	report_flush();
}

void pmu_report_all(void)
{
	for (ThreadId id = 1; id < VG_N_THREADS; id++)
		if ((id == running_id || stopped_threads[id]) && find_thread(id)->tid)
			report_thread(find_thread(id));
	report_flush();
}

void pmu_restart(ThreadId survivor)
{
	pmu_switch_to(survivor);
	for (ThreadId id = 1; id < VG_N_THREADS; id++)
		if (stopped_threads[id])
			stopped_threads[id]->tid = 0;
	struct return_stack returns = running.returns;
	pmu_begin_thread(survivor);
	running.returns = returns;
}
