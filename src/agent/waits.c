#include "agent/waits.h"

#include "agent/probe.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/socket.h>

enum { MOST_POLLED = 1 << 20 }; // The usual ceiling on open files, past which poll fails.

void waits_prepare(void)
{
	const struct rules *rules = &agent.board->rules;
	for (unsigned i = 0; i < rules->wait_count; i++) {
		const struct wait_rule *rule = &rules->waits[i];
		struct idle_wait *wait = &agent.waits[i];
		wait->call = rule->call;
		wait->rule = (struct idle_rule){ rule->loop, rule->starts_unit };
		wait->frame_count = rule->frame_count;
		wait->fd = rule->fd;
		for (unsigned j = 0; j < rule->frame_count; j++)
			wait->words_above[j] = rule->frames[j].offset / sizeof(uint64_t);
	}
	agent.wait_count = rules->wait_count;
	agent.idle_calls = rules->idle_calls;
}

void waits_place_module(uint32_t module, uintptr_t bias)
{
	const struct rules *rules = &agent.board->rules;
	for (unsigned i = 0; i < rules->wait_count; i++) {
		for (unsigned j = 0; j < rules->waits[i].frame_count; j++) {
			struct location at = rules->waits[i].frames[j].returns_to;
			if (at.module == module)
				agent.waits[i].returns_to[j] = bias + at.address;
		}
	}
}

// The kernel fails a call whose pointer is wrong, so we must not fault on it first.
static bool is_readable(const struct call *call, const void *argument, size_t size)
{
	uintptr_t above_sp = (uintptr_t)argument - (uintptr_t)call->caller.sp;
	size_t left_in_page = ARCH_PAGE_SIZE - (uintptr_t)call->caller.sp % ARCH_PAGE_SIZE;
	return (above_sp < left_in_page && size <= left_in_page - above_sp) ||
	       probe_is_readable(argument, size);
}

static bool allows_time(const struct call *call, unsigned argument)
{
	const long *seconds_and_fraction =
		(const long *)call->args[argument]; // A timespec or a timeval.
	return !seconds_and_fraction ||
	       (is_readable(call, seconds_and_fraction, 2 * sizeof(long)) &&
		(seconds_and_fraction[0] || seconds_and_fraction[1]));
}

bool waits_may_block(const struct call *call)
{
	const struct syscall_traits *traits = call_traits(call->which);
	switch (traits->timeout) {
	case TIMEOUT_FLAGS:
		return !(call->args[traits->timeout_argument] & MSG_DONTWAIT);
	case TIMEOUT_MS:
		return (int)call->args[traits->timeout_argument] != 0;
	case TIMEOUT_POINTER:
		return allows_time(call, traits->timeout_argument);
	default:
		return true;
	}
}

bool waits_is_wait(const struct call *call)
{
	if (call->which != CALL_syscall)
		return true;
	long number = call->args[0], operation = call->args[2] & FUTEX_CMD_MASK;
	if (number == SYS_futex)
		return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
	return number == SYS_epoll_wait || number == SYS_epoll_pwait ||
	       number == SYS_epoll_pwait2 || number == SYS_io_getevents ||
	       number == SYS_io_uring_enter;
}

// The arguments of a poll or a select, as far as they can be read.
static size_t count_polled(const struct call *call)
{
	size_t count = (unsigned)call->args[1];
	bool is_valid = call_traits(call->which)->fds == FDS_POLL && count <= MOST_POLLED &&
			is_readable(call, (void *)call->args[0], count * sizeof(struct pollfd));
	return is_valid ? count : 0;
}

static size_t count_selected(const struct call *call)
{
	size_t count = (unsigned)call->args[0];
	bool is_valid = call_traits(call->which)->fds == FDS_SELECT && count <= MOST_POLLED &&
			call->args[1] && is_readable(call, (void *)call->args[1], (count + 7) / 8);
	return is_valid ? count : 0;
}

static bool is_selected(const struct call *call, size_t fd)
{
	const uint8_t *set = (const uint8_t *)call->args[1];
	return set && set[fd / 8] >> fd % 8 & 1;
}

bool waits_for_fd(const struct call *call, int fd)
{
	if (call_role(call->which) == ROLE_INPUT)
		return (int)call->args[0] == fd;
	const struct pollfd *polled = (const struct pollfd *)call->args[0];
	for (size_t i = 0, count = count_polled(call); i < count; i++)
		if (polled[i].fd == fd && (polled[i].events & POLLIN))
			return true;
	return (size_t)fd < count_selected(call) && is_selected(call, fd);
}

size_t waits_list_fds(const struct call *call, int *fds, size_t room)
{
	size_t found = 0;
	if (call_role(call->which) == ROLE_INPUT)
		fds[found++] = (int)call->args[0];
	const struct pollfd *polled = (const struct pollfd *)call->args[0];
	for (size_t i = 0, count = count_polled(call); i < count && found < room; i++)
		if (polled[i].fd >= 0)
			fds[found++] = polled[i].fd;
	for (size_t fd = 0, count = count_selected(call); fd < count && found < room; fd++)
		if (is_selected(call, fd))
			fds[found++] = (int)fd;
	return found;
}

// Each frame that matches vouches for the stack up to the next, so none is read out of bounds.
static bool has_frames(const struct idle_wait *wait, struct arch_caller caller)
{
	for (unsigned i = 0; i < wait->frame_count; i++)
		if (!wait->returns_to[i] ||
		    arch_outer_return_address(caller, wait->words_above[i]) != wait->returns_to[i])
			return false;
	return true;
}

static inline bool is_that_wait(const struct idle_wait *wait, const struct call *call)
{
	if (wait->frame_count)
		return wait->call == call->which && has_frames(wait, call->caller);
	return waits_for_fd(call, wait->fd) && waits_may_block(call);
}

const struct idle_rule *waits_find_idle(const struct call *call)
{
	for (const struct idle_wait *wait = agent.waits; wait < agent.waits + agent.wait_count;
	     wait++)
		if (is_that_wait(wait, call))
			return &wait->rule;
	return NULL;
}

bool waits_note_pipe(const struct call *call, long result)
{
	if (call_traits(call->which)->fds != FDS_PIPE || (int)result != 0)
		return false;
	for (unsigned i = LATEST_PIPES - 1; i; i--)
		thread.pipes[i] = thread.pipes[i - 1];
	thread.pipes[0] = *(const int *)call->args[0] + 1;
	return true;
}

unsigned waits_for_pipes(const struct call *call, unsigned latest_count)
{
	bool is_epoll = call_traits(call->which)->fds == FDS_EPOLL;
	unsigned pipes = 0;
	for (unsigned i = 0; i < latest_count && thread.pipes[i]; i++)
		pipes |= (is_epoll || waits_for_fd(call, thread.pipes[i] - 1)) << i;
	return pipes;
}
