#include "agent/tracer.h"

#include "agent/channels.h"
#include "agent/modules.h"
#include "agent/probe.h"
#include "agent/shared.h"
#include "agent/units.h"
#include "agent/waits.h"

// Enough for a span's calls, its two lists of frames, and the list of modules.
enum { SPAN_ROOM = SPAN_CALLS + 2 * TRACE_DEPTH + MAX_MODULES + 8 };
enum { MOST_TRACERS = 4096 };
// A launcher may read a few lines, or wait a while. After so many turns, it is a server.
enum { SERVING_TURNS = 100 };

struct traced_frame {
	const uint64_t *sp;
	uint64_t returns_to;
	uint32_t function;
};

struct tracer {
	const uint64_t *busy_sp; // While set, the deeper calls of a signal handler are left out.
	struct tracer *_Atomic *listed_at;
	struct trace_ring *ring;
	uint64_t cursor;
	uint32_t calls_left; // In this span.
	uint32_t turn_count;
	uint32_t depth;
	bool in_span, is_paused, is_freeable;
	uint32_t modules_version;
	uint64_t span_start_ticks;
	// Returns are not seen, so a frame stays here until a later call shows that it has gone.
	struct traced_frame frames[TRACE_DEPTH];
};

static struct tracer *_Atomic tracers[MOST_TRACERS];

static inline void put(struct tracer *tracer, uint32_t tag, uint64_t value, uint32_t extra)
{
	struct trace_record *record = &tracer->ring->records[tracer->cursor++ % RING_RECORDS];
	record->value = value;
	record->extra = extra;
	record->tag = tag;
}

static void put_frames(struct tracer *tracer)
{
	for (const struct traced_frame *frame = tracer->frames;
	     frame < tracer->frames + tracer->depth; frame++)
		put(tracer, frame->function, frame->returns_to, (uintptr_t)frame->sp);
}

static void put_modules(struct tracer *tracer)
{
	size_t count;
	uint32_t version;
	const struct module *modules = modules_list(&count, &version);
	for (size_t i = 0; i < count && version != tracer->modules_version; i++) {
		uint32_t number = modules[i].trace_number;
		if (number)
			put(tracer, TAG_MODULE, modules[i].bias, number - 1);
	}
	tracer->modules_version = version;
}

// The ring's number plus one, or 0.
static uint32_t claim_ring(void)
{
	for (uint32_t i = 0; i < agent.board->ring_count; i++)
		if (!agent.header->ring_taken[i] &&
		    !atomic_exchange(&agent.header->ring_taken[i], true))
			return i + 1;
	return 0;
}

static bool map_ring(struct tracer *tracer)
{
	if (!units_claim_slot())
		return false;
	uint32_t number = thread.slot->ring ?: claim_ring();
	thread.slot->ring = number;
	tracer->ring = number - 1 < agent.board->ring_count ? shared_map_ring(number - 1) : NULL;
	if (tracer->ring)
		tracer->cursor = tracer->ring->written;
	return tracer->ring;
}

__attribute__((noinline)) static void open_span(struct tracer *tracer)
{
	tracer->in_span = false;
	tracer->calls_left = 0;
	if (agent.is_untraced || (!tracer->ring && !map_ring(tracer)))
		return;
	// Once paused, wait for an empty ring: whole units need several spans in a row.
	uint64_t unread = tracer->cursor - tracer->ring->read;
	uint64_t window = MIN(agent.board->trace_window, RING_RECORDS - SPAN_ROOM);
	if (unread > (tracer->is_paused ? 0 : window)) {
		tracer->is_paused = true;
		return;
	}
	put_modules(tracer);
	put(tracer, TAG_OPEN, 0, tracer->is_paused);
	put_frames(tracer);
	put(tracer, TAG_RESUME, 0, 0);
	tracer->is_paused = false;
	tracer->in_span = true;
	tracer->calls_left = SPAN_CALLS;
	tracer->span_start_ticks = agent_ticks();
}

static void list_tracer(struct tracer *tracer)
{
	for (size_t i = 0; i < MOST_TRACERS && !tracer->listed_at; i++) {
		struct tracer *none = NULL;
		if (!tracers[i] && atomic_compare_exchange_strong(&tracers[i], &none, tracer))
			tracer->listed_at = &tracers[i];
	}
}

__attribute__((cold, noinline)) static struct tracer *start_tracer(void)
{
	if (thread.has_left || agent.phase != PHASE_TRACE || agent.is_untraced)
		return NULL;
	thread.tracer = agent_alloc(sizeof(struct tracer));
	if (thread.tracer) {
		list_tracer(thread.tracer);
		open_span(thread.tracer);
	}
	return thread.tracer;
}

static inline struct tracer *enter(const uint64_t *sp)
{
	struct tracer *tracer = LIKELY(thread.tracer) ? thread.tracer : start_tracer();
	if (UNLIKELY(!tracer || sp < tracer->busy_sp))
		return NULL;
	tracer->busy_sp = sp;
	atomic_signal_fence(memory_order_seq_cst);
	uint32_t depth = tracer->depth;
	while (depth && tracer->frames[depth - 1].sp <= sp)
		depth--;
	tracer->depth = depth;
	return tracer;
}

static inline void leave(struct tracer *tracer)
{
	atomic_signal_fence(memory_order_seq_cst);
	tracer->busy_sp = NULL;
}

// A program that never waits passes no wrapper, and must still be rid of its patches.
static inline void note_untraced_call(void)
{
	if (UNLIKELY(!++thread.calls_untraced))
		modules_stop_if_over();
}

ARCH_HOOK void tracer_hook(uint32_t function)
{
	struct arch_caller caller = ARCH_HOOK_CALLER();
	struct tracer *tracer = enter(caller.sp);
	if (!tracer) {
		note_untraced_call();
		return;
	}
	uint32_t depth = tracer->depth;
	if (LIKELY(depth < TRACE_DEPTH)) {
		struct traced_frame *frame = &tracer->frames[depth];
		frame->sp = caller.sp;
		frame->returns_to = arch_return_address(caller);
		frame->function = function;
		tracer->depth = depth + 1;
		if (tracer->calls_left) {
			tracer->calls_left--;
			put(tracer, function, arch_return_address(caller), (uintptr_t)caller.sp);
		}
	}
	if (!tracer->calls_left)
		note_untraced_call();
	leave(tracer);
}

static void drop_dead_frames(struct tracer *tracer, const uint64_t *sp)
{
	uintptr_t readable_page = (uintptr_t)sp / ARCH_PAGE_SIZE;
	uint32_t kept = 0;
	for (const struct traced_frame *frame = tracer->frames;
	     frame < tracer->frames + tracer->depth; frame++) {
		uintptr_t page = (uintptr_t)frame->sp / ARCH_PAGE_SIZE;
		if (page != readable_page && !probe_stack_is_readable(frame->sp))
			continue;
		readable_page = page;
		if (arch_call_is_pending(frame->sp, frame->returns_to))
			tracer->frames[kept++] = *frame;
	}
	tracer->depth = kept;
}

static void close_span(struct tracer *tracer, const struct call *call, uint32_t outcome,
		       uint64_t busy_ticks)
{
	drop_dead_frames(tracer, call->caller.sp);
	if (!tracer->in_span)
		return;
	put(tracer, TAG_CLOSE, 0, 0);
	put_frames(tracer);
	put(tracer, TAG_EVENT + call->which, arch_return_address(call->caller),
	    (uintptr_t)call->caller.sp);
	put(tracer, TAG_OUTCOME, busy_ticks, outcome);
	atomic_store_explicit(&tracer->ring->written, tracer->cursor, memory_order_release);
}

static uint64_t busy_ticks(void)
{
	return thread.tracer ? agent_ticks() - thread.tracer->span_start_ticks : 0;
}

struct traced_call tracer_before(const struct call *call)
{
	struct traced_call traced = { .busy_ticks = busy_ticks() };
	traced.is_event = agent.phase == PHASE_TRACE && call_can_wait(call->which) &&
			  waits_is_wait(call) && channels_describe(call, &traced.outcome);
	return traced;
}

static void put_pipe(const struct call *call)
{
	struct tracer *tracer = enter(call->caller.sp);
	if (!tracer)
		return;
	if (tracer->calls_left) {
		tracer->calls_left--;
		put(tracer, TAG_PIPE, 0, 0);
	}
	leave(tracer);
}

void tracer_after(const struct call *call, const struct traced_call *traced, long result)
{
	if (waits_note_pipe(call, result))
		put_pipe(call);
	uint32_t outcome = traced->outcome | channels_note_result(call, result);
	bool is_request = traced->is_event && outcome_is_request(outcome);
	thread.slot->has_served |= is_request;
	if (is_request && (outcome & OUTCOME_SOCKET))
		agent_note_served();
	struct tracer *tracer = traced->is_event ? enter(call->caller.sp) : NULL;
	if (!tracer)
		return;
	if ((is_request || call_role(call->which) == ROLE_POLL) &&
	    ++tracer->turn_count > SERVING_TURNS)
		agent_note_served();
	// A forked child's first event is often its only request, and must not be lost.
	bool is_first = !tracer->ring;
	if (is_first)
		open_span(tracer);
	close_span(tracer, call, outcome, is_first ? 0 : traced->busy_ticks);
	open_span(tracer);
	leave(tracer);
}

static void tracer_free(struct tracer *tracer)
{
	if (tracer->listed_at)
		*tracer->listed_at = NULL;
	shared_unmap_ring(tracer->ring);
	SYS(munmap, tracer, sizeof(*tracer));
}

void tracer_mark_freeable(void)
{
	for (size_t i = 0; i < MOST_TRACERS; i++)
		if (tracers[i])
			tracers[i]->is_freeable = true;
}

bool tracer_free_one(void)
{
	// While tracing goes on, a thread may be freeing its own.
	for (size_t i = 0; i < MOST_TRACERS && agent.phase != PHASE_TRACE; i++) {
		struct tracer *tracer = tracers[i];
		if (tracer && tracer->is_freeable) {
			tracer_free(tracer);
			return true;
		}
	}
	return false;
}

void tracer_thread_exits(const struct call *call)
{
	struct tracer *tracer = thread.tracer ? enter(call->caller.sp) : NULL;
	if (!tracer)
		return;
	close_span(tracer, call, OUTCOME_ENDED, busy_ticks());
	thread.has_left = true;
	thread.tracer = NULL;
	tracer_free(tracer);
}

// It keeps its frames, and maps a ring again at its next event.
static void leave_ring(struct tracer *tracer)
{
	shared_unmap_ring(tracer->ring);
	tracer->ring = NULL;
	tracer->in_span = false;
	tracer->calls_left = tracer->modules_version = 0;
}

void tracer_unmap_ring(const struct call *call)
{
	struct tracer *tracer = thread.tracer ? enter(call->caller.sp) : NULL;
	if (!tracer)
		return;
	leave_ring(tracer);
	tracer->is_paused = true;
	leave(tracer);
}

void tracer_after_fork(void)
{
	if (!thread.tracer)
		return;
	leave_ring(thread.tracer);
	thread.tracer->is_paused = false;
}
