#include "agent/traffic.h"

#include "agent/descriptors.h"
#include "agent/inputs.h"
#include "agent/replies.h"
#include "agent/requests.h"
#include "agent/units.h"

#include <sys/socket.h>

// Whether the result counts bytes that have left the stream and lie in the call's buffer.
static bool takes_bytes(const struct call *call)
{
	switch (call->which) {
	case CALL_recv:
	case CALL_recvfrom:
	case CALL_recvmsg:
		return !(call->args[call->which == CALL_recvmsg ? 2 : 3] &
			 (MSG_PEEK | MSG_TRUNC | MSG_OOB | MSG_ERRQUEUE));
	default:
		return call->which != CALL_recvmmsg;
	}
}

static void take_input(const struct call *call, int fd, size_t size)
{
	if (!phase_has_guards(agent.phase)) // It has slept through a detach.
		return;
	if (!thread.stats && agent.loops.rules[0].follows_requests)
		units_start_serving(); // Its first request needs somewhere to be kept.
	bool is_owed = false;
	if (agent.sees_replies) {
		is_owed = descriptors_recall(fd) == CHANNEL_OWED;
		descriptors_remember(fd, CHANNEL_OWED);
		thread.follower.owed_count += !is_owed;
		is_owed = inputs_follow_stream(fd, is_owed);
	}
	inputs_keep(call, fd, size, is_owed, units_is_in_marker(call->caller.sp));
	if (agent.late_reply_ticks)
		replies_note_request(fd, is_owed);
}

void traffic_after_input(const struct call *call, long result)
{
	int fd = (int)call->args[0];
	if ((int)result < 0)
		return;
	if (call->which == CALL_accept || call->which == CALL_accept4) {
		descriptors_note_accept(fd, (int)result);
		return;
	}
	// A thread that serves nobody is spared the questions to the kernel.
	bool asks = thread.stats && (size_t)fd < MOST_DESCRIPTORS;
	enum channel channel = asks ? descriptors_find(fd) : descriptors_recall(fd);
	if (channel >= CHANNEL_BACK_END)
		thread.last_socket = fd;
	if (channel >= CHANNEL_CLIENT && result && takes_bytes(call))
		take_input(call, fd, (size_t)result);
	else if (channel == CHANNEL_BACK_END && agent.late_reply_ticks)
		replies_note_answer(fd);
}

// OpenSSL may or may not read the socket itself, but what it decrypts has just come from one.
void traffic_after_decrypting(const struct call *call, size_t size)
{
	if (descriptors_recall(thread.last_socket) >= CHANNEL_CLIENT)
		take_input(call, thread.last_socket, size);
}

void traffic_after_traced_input(const struct call *call, long result)
{
	enum { ONE_CHECK_IN = 7 };
	static unsigned count;
	if (call_traits(call->which)->fds == FDS_STREAM && (int)result > 0 &&
	    !agent.header->has_back_end && count++ % ONE_CHECK_IN == 0 &&
	    descriptors_ask_kernel((int)call->args[0]) == CHANNEL_BACK_END)
		agent.header->has_back_end = true;
}

void traffic_before_connect(int fd)
{
	descriptors_remember(fd, CHANNEL_BACK_END);
	if (agent.late_reply_ticks)
		replies_note_question(fd);
}

static void settle(int fd)
{
	descriptors_remember(fd, CHANNEL_CLIENT);
	thread.follower.owed_count -= thread.follower.owed_count > 0;
}

void traffic_before_write(int fd)
{
	enum channel channel = descriptors_recall(fd);
	if (channel == CHANNEL_OWED)
		settle(fd);
	if (channel >= CHANNEL_CLIENT && agent.loops.rules[0].follows_requests)
		requests_before_reply();
	if (channel == CHANNEL_OWED && agent.late_reply_ticks)
		replies_note_reply(fd);
	else if (channel == CHANNEL_BACK_END && agent.late_reply_ticks)
		replies_note_question(fd);
}

void traffic_before_close(int fd)
{
	enum channel channel = descriptors_recall(fd);
	if (channel == CHANNEL_OWED)
		settle(fd);
	if (channel >= CHANNEL_CLIENT) {
		units_note_hang_up(fd);
		inputs_note_close(fd);
	} else if (channel == CHANNEL_BACK_END && agent.late_reply_ticks) {
		replies_note_answer(fd);
	}
	descriptors_note_close(fd);
}

void traffic_forget(void)
{
	inputs_wipe();
	replies_wipe();
}
