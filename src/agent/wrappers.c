#include "agent/wrappers.h"

#include "agent/confinement.h"
#include "agent/coverage.h"
#include "agent/modules.h"
#include "agent/replies.h"
#include "agent/requests.h"
#include "agent/tracer.h"
#include "agent/traffic.h"
#include "agent/units.h"
#include "agent/waits.h"

#include <time.h>

__attribute__((always_inline)) static inline long run_original(const struct call *call)
{
	const long *args = call->args;
	long result = agent.originals[call->which](args[0], args[1], args[2], args[3], args[4],
						   args[5], args[6]);
	// A tail call would store the seventh argument in our caller's frame, which has no place
	// for it.
	__asm__ volatile("");
	return result;
}

// A ptrace stop would cut this call short. So the supervisor raises stop_pending before it looks
// at in_call, we do the reverse, and one of us gives way: it takes no sample, or we let the stop
// find us here. We wait for it only briefly, in case the supervisor has died.
__attribute__((noinline)) static long run_with_handshake(const struct call *call)
{
	struct slot *slot = thread.slot;
	slot->in_call = true;
	for (int i = 0; slot->stop_pending && i < 200; i++)
		SYS(nanosleep, &(struct timespec){ .tv_nsec = 50 * NS_PER_US });
	atomic_store_explicit(&slot->stop_pending, false, memory_order_relaxed);
	long result = run_original(call);
	atomic_store_explicit(&thread.slot->in_call, false, memory_order_release);
	return result;
}

// After a system call the CPU mispredicts each return, so every frame around one costs.
__attribute__((always_inline)) static inline long run_undisturbed(const struct call *call)
{
	return UNLIKELY(agent.board->stops_by_ptrace) ? run_with_handshake(call)
						      : run_original(call);
}

static inline const struct idle_rule *before_wait(const struct call *call)
{
	bool may_be_idle = call_can_wait(call->which) && (agent.idle_calls & call_bit(call->which));
	return may_be_idle ? units_before_wait(call) : NULL;
}

static inline void after_wait(const struct idle_rule *idle, const struct call *call,
			      enum call_role role, long result)
{
	struct thread *self = units_thread();
	if (idle && idle->starts_unit)
		units_after_wait(idle->loop, call->caller.sp);
	if (role != ROLE_INPUT)
		return;
	if (LIKELY(self->start_ticks) && self->slot->request_fd == -1)
		self->slot->request_fd = (int32_t)call->args[0];
	else if (UNLIKELY(!self->start_ticks) && (int)result > 0 &&
		 call_traits(call->which)->fds == FDS_STREAM)
		coverage_note_input((int)call->args[0]);
	traffic_after_input(call, result);
}

__attribute__((always_inline)) static inline long run_timing_idleness(const struct call *call,
								      bool is_idle)
{
	if (!is_idle || !agent.late_reply_ticks)
		return run_undisturbed(call);
	replies_before_idle();
	long result = run_undisturbed(call);
	replies_after_idle();
	return result;
}

__attribute__((always_inline)) static inline long run_guarded(const struct call *call,
							      bool is_plain)
{
	enum call_role role = call_role(call->which); // Here it is still a constant.
	const struct idle_rule *idle = before_wait(call);
	if (call->which == CALL_connect)
		traffic_before_connect((int)call->args[0]);
	long result = is_plain ? run_original(call) : run_timing_idleness(call, idle);
	after_wait(idle, call, role, result);
	if (role == ROLE_OPEN && waits_note_pipe(call, result))
		units_note_pipe();
	return result;
}

static bool follows_requests(const struct call *call)
{
	return agent.loops.rules[0].follows_requests && call_can_wait(call->which);
}

static long run_following(const struct call *call)
{
	enum awaited awaited = requests_before_wait(call);
	// It reads a client without waiting, if it polls.
	bool is_idle =
		awaited && (call_role(call->which) != ROLE_INPUT || !thread.follower.is_poller);
	long result = run_timing_idleness(call, is_idle);
	if (call_role(call->which) == ROLE_INPUT)
		traffic_after_input(call, result);
	requests_after_wait(call, awaited, result);
	return result;
}

// A child of vfork makes these calls, and must not take itself for the only thread and patch code.
// So they do not follow the phase.
__attribute__((always_inline)) static inline long run_output(const struct call *call)
{
	if (!phase_has_guards(agent.phase))
		return run_original(call);
	if (call_role(call->which) == ROLE_CLOSE)
		traffic_before_close((int)call->args[0]);
	else if (agent.sees_replies && call_may_reply(call->which))
		traffic_before_write((int)call->args[0]);
	return run_undisturbed(call);
}

static long run_decrypting(const struct call *call)
{
	long result = run_original(call);
	if ((int)result > 0)
		traffic_after_decrypting(call, call->which == CALL_SSL_read
						       ? (size_t)(int)result
						       : *(const size_t *)call->args[3]);
	return result;
}

static bool is_guarding(void)
{
	if (agent.phase != agent.board->phase || agent.phase == PHASE_TRACE)
		modules_follow_phase();
	return phase_has_guards(agent.phase);
}

static long run_slowly(const struct call *call)
{
	if (is_guarding()) {
		long result =
			follows_requests(call) ? run_following(call) : run_guarded(call, false);
		is_guarding(); // The unit that begins now must be judged, if thresholds have come.
		return result;
	}
	if (agent.phase == PHASE_OFF)
		return run_original(call);
	struct traced_call traced = tracer_before(call);
	long result = run_original(call);
	if (agent.phase == PHASE_TRACE)
		tracer_after(call, &traced, result);
	if (agent.phase == PHASE_TRACE && call_role(call->which) == ROLE_INPUT)
		traffic_after_traced_input(call, result);
	// Otherwise a thread that had slept through the change of phase would miss its next unit.
	if (is_guarding() && follows_requests(call))
		requests_after_wait(call, requests_before_wait(call), result);
	else if (is_guarding())
		after_wait(before_wait(call), call, call_role(call->which), result);
	return result;
}

__attribute__((noinline)) static long run_confining(struct call call)
{
	confinement_before(&call);
	long result = run_original(&call);
	confinement_after(&call);
	return result;
}

__attribute__((always_inline)) static inline long wrap(const struct call *call)
{
	if (confinement_concerns(call))
		return run_confining(*call);
	if (call_role(call->which) == ROLE_TRANSFER || call_role(call->which) == ROLE_CLOSE)
		return run_output(call);
	if (call_role(call->which) == ROLE_DECRYPT)
		return run_decrypting(call);
	// libuv closes so, to avoid a point of cancellation.
	if (call->which == CALL_syscall && call->args[0] == SYS_close &&
	    phase_has_guards(agent.phase))
		traffic_before_close((int)call->args[1]);
	switch (call->which) {
	case CALL__dl_debug_state:
		modules_rescan();
		return run_original(call);
	case CALL_exit:
		tracer_thread_exits(call);
		units_process_exits();
		return run_original(call);
	case CALL___call_tls_dtors: // What libc does first when a thread's function returns.
		tracer_thread_exits(call);
		units_thread_exits();
		return run_original(call);
	default:
		return LIKELY(agent.is_plain) ? run_guarded(call, true) : run_slowly(call);
	}
}

#define X(name, made)                                                                              \
	static long wrap_##name(long a, long b, long c, long d, long e, long f, long g)            \
	{                                                                                          \
		ARCH_SAVE_FRAME_POINTER();                                                         \
		return wrap(                                                                       \
			&(struct call){ CALL_##name,                                               \
					{ a, b, c, d, e, f, CALL_##name == CALL_syscall ? g : 0 }, \
					ARCH_WRAPPER_CALLER() });                                  \
	}
LIBC_CALLS(X)
#undef X

#define X(name, made) wrap_##name,
libc_function *const wrappers[CALL_COUNT] = { LIBC_CALLS(X) };
#undef X
