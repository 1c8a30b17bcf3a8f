#include "agent/requests.h"

#include "agent/descriptors.h"
#include "agent/inputs.h"
#include "agent/units.h"
#include "agent/waits.h"

enum {
	MOST_CHECKED = 32, // Of one poll's descriptors.
	// A handler's frames take at least this much stack beneath the loop that calls it.
	HANDLER_DEPTH_BYTES = 512,
	NEAR_BYTES = 8192,
};

static _Atomic int32_t handed_fd; // The latest request that a poller left unanswered, plus one.
// The latest few that pollers read. Threads that write one at once can only spoil a guess.
static struct polled_request {
	int32_t fd;
	uint64_t read_ticks;
} polled[16];
static _Atomic uint32_t polled_count;

void requests_forget(void)
{
	handed_fd = 0;
	polled_count = 0;
}

static enum awaited find_awaited(const struct call *call)
{
	const struct syscall_traits *traits = call_traits(call->which);
	if (traits->fds == FDS_EPOLL)
		return AWAITS_EVENTS;
	if (traits->fds == FDS_LISTENER)
		return AWAITS_CLIENT;
	int fds[MOST_CHECKED];
	size_t count = waits_list_fds(call, fds, LENGTH(fds));
	enum channel most = CHANNEL_UNKNOWN;
	for (size_t i = 0; i < count && most < CHANNEL_CLIENT; i++) {
		enum channel channel = descriptors_find(fds[i]);
		most = MAX(most, channel);
	}
	if (most >= CHANNEL_CLIENT || count == LENGTH(fds))
		return AWAITS_CLIENT;
	if (!waits_is_wait(call) || !waits_may_block(call) ||
	    (most <= CHANNEL_FILE && traits->role == ROLE_INPUT))
		return AWAITS_NOTHING;
	bool is_own = traits->role == ROLE_WAIT || (count && most != CHANNEL_BACK_END);
	return is_own ? AWAITS_OWN_KIND : AWAITS_BACK_END;
}

static bool holds_request(const struct follower *self)
{
	return descriptors_recall(self->held_fd - 1) == CHANNEL_OWED;
}

static bool is_owed(const struct polled_request *request)
{
	return descriptors_recall(request->fd) == CHANNEL_OWED;
}

// Nothing shows for sure which worker of a pool has taken a request that a poller read. One that
// was read long before this unit is more likely a long poll, which no worker has.
static bool may_have_been_handed_one(const struct follower *self)
{
	enum { OLD_THRESHOLDS = 20 };
	uint64_t start = thread.start_ticks;
	if (!self->serves || self->is_poller || !start)
		return false;
	for (size_t i = 0; i < MIN(polled_count, LENGTH(polled)); i++)
		if (is_owed(&polled[i]) &&
		    (start - MIN(polled[i].read_ticks, start)) / OLD_THRESHOLDS <
			    agent.board->rules.classes[0].threshold_ticks)
			return true;
	return false;
}

// As one has that must give up its interpreter's lock in the middle of a handler.
static bool has_worked_long_without_reply(void)
{
	enum { THRESHOLD_DIVISOR = 5 };
	return thread.follower.replied_in_ticks != thread.start_ticks &&
	       agent_ticks() - thread.start_ticks >=
		       agent.board->rules.classes[0].threshold_ticks / THRESHOLD_DIVISOR;
}

static uint32_t place_of(const struct call *call)
{
	return (uint32_t)hash_mix(hash_mix(0, (uintptr_t)call->caller.sp),
				  arch_return_address(call->caller));
}

static bool has_been_idle_at(const struct follower *self, uint32_t place)
{
	for (size_t i = 0; i < LENGTH(self->idle_places); i++)
		if (self->idle_places[i] == place)
			return true;
	return false;
}

static uintptr_t depth_of(const struct follower *self, const struct call *call)
{
	return self->job_sp - MIN((uintptr_t)call->caller.sp, self->job_sp);
}

static void note_idle_position(struct follower *self, const struct call *call)
{
	self->job_sp = MAX(self->job_sp, (uintptr_t)call->caller.sp);
	// CPython's threads wait so for their interpreter, at the same few depths whatever they do.
	if (call->which == CALL_pthread_cond_timedwait || depth_of(self, call) >= NEAR_BYTES)
		return;
	// A JIT moves them, and a handler may come to wait at an old one. So only the latest stay.
	uint32_t place = place_of(call), moved = place;
	for (size_t i = 0; i < LENGTH(self->idle_places); i++) {
		uint32_t next = self->idle_places[i];
		self->idle_places[i] = moved;
		if ((moved = next) == place)
			break;
	}
}

// A thread may go back for its next job with a request unanswered, and waits for that as it would
// for a lock. But it does so at the top of its stack, or where it has been idle before.
static bool is_in_handler(const struct follower *self, const struct call *call)
{
	uintptr_t depth = self->job_sp ? depth_of(self, call) : NEAR_BYTES;
	return depth >= NEAR_BYTES ||
	       (depth > HANDLER_DEPTH_BYTES && !has_been_idle_at(self, place_of(call)));
}

static bool is_work(const struct follower *self, const struct call *call, enum awaited awaited)
{
	switch (awaited) {
	case AWAITS_CLIENT:
		return false;
	case AWAITS_EVENTS: // A handler may run a loop of its own.
		return holds_request(self) && self->job_sp && is_in_handler(self, call) &&
		       self->epoll_fd != (int)call->args[0] + 1;
	case AWAITS_BACK_END: // A poller keeps all of its other clients waiting.
		return holds_request(self) || (self->is_poller ? agent.loops.rules[0].has_clients
							       : may_have_been_handed_one(self));
	case AWAITS_OWN_KIND:
		return (holds_request(self) || (self->job_sp && may_have_been_handed_one(self) &&
						has_worked_long_without_reply())) &&
		       is_in_handler(self, call);
	default:
		return true;
	}
}

enum awaited requests_before_wait(const struct call *call)
{
	struct follower *self = &units_thread()->follower;
	enum awaited awaited = find_awaited(call);
	if (is_work(self, call, awaited))
		return AWAITS_NOTHING;
	units_end();
	if (call_role(call->which) == ROLE_INPUT && awaited == AWAITS_CLIENT)
		return awaited;
	note_idle_position(self, call);
	self->is_poller = awaited == AWAITS_EVENTS;
	if (self->is_poller)
		self->epoll_fd = (int)call->args[0] + 1;
	if (awaited != AWAITS_OWN_KIND && holds_request(self))
		handed_fd = self->held_fd;
	return awaited;
}

static void begin_unit(const struct follower *self, bool has_read)
{
	if (!self->serves)
		return;
	units_after_wait(0, NULL);
	if (!thread.start_ticks || !holds_request(self))
		return;
	thread.slot->request_fd = self->held_fd - 1;
	// A poller's turn may be for any of the requests that it has yet to answer.
	if (has_read || !self->is_poller || self->owed_count == 1)
		inputs_pass_to_unit(self->held_fd - 1);
}

// A request that is slow must outlast the quick ones behind it.
static void note_polled(int fd)
{
	struct polled_request *place = &polled[polled_count++ % LENGTH(polled)];
	for (size_t i = 1; i < LENGTH(polled) && place->fd != fd && is_owed(place); i++)
		place = &polled[polled_count++ % LENGTH(polled)];
	*place = (struct polled_request){ fd, agent_ticks() };
}

static void take_request(struct follower *self, int fd)
{
	descriptors_remember(fd, CHANNEL_OWED);
	self->held_fd = fd + 1;
	self->serves = true;
	if (self->is_poller)
		note_polled(fd);
}

void requests_after_wait(const struct call *call, enum awaited awaited, long result)
{
	struct follower *self = &units_thread()->follower;
	if (!awaited)
		return;
	enum call_fds fds = call_traits(call->which)->fds;
	bool has_read = fds == FDS_STREAM && awaited == AWAITS_CLIENT && (int)result > 0;
	if (has_read)
		take_request(self, (int)call->args[0]);
	// A pool's worker may be woken for a request that another thread has read.
	else if (awaited == AWAITS_OWN_KIND && self->serves && handed_fd && !holds_request(self))
		self->held_fd = atomic_exchange(&handed_fd, 0);
	// Without clients, as in a queue's consumer, any thread that takes input may be the one.
	self->serves |= !agent.loops.rules[0].has_clients && call_waits_for_fds(call->which);
	begin_unit(self, has_read);
}

void requests_after_read(int fd)
{
	if (descriptors_find(fd) < CHANNEL_CLIENT)
		return;
	take_request(&thread.follower, fd);
	begin_unit(&thread.follower, false);
}

void requests_before_reply(void)
{
	thread.follower.serves = true;
	thread.follower.held_fd = 0;
	thread.follower.replied_in_ticks = thread.start_ticks;
}
