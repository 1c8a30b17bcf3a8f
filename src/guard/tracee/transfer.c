#include "guard/tracee/transfer.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

// The index of each argument. 0 means that the call has none, since the first is the descriptor.
static const struct layout {
	long number;
	uint8_t buffer, size, vector, message, flags, address;
	bool receives;
} layouts[] = {
	{ SYS_write, .buffer = 1, .size = 2 },
	{ SYS_writev, .vector = 1, .size = 2 },
	{ SYS_sendto, .buffer = 1, .size = 2, .flags = 3, .address = 4 },
	{ SYS_sendmsg, .message = 1, .flags = 2 },
	{ SYS_sendfile, .size = 3 },
	{ SYS_recvfrom, .buffer = 1, .size = 2, .flags = 3, .address = 4, .receives = true },
	{ SYS_recvmsg, .message = 1, .flags = 2, .receives = true },
};

struct transfer {
	struct tracee *tracee;
	const struct layout *layout;
	struct arch_system_call call; // As the program made it. Its result is the bytes so far.
	VEC(struct iovec) parts;
	uint64_t size, scratch;
};

static const struct layout *layout_of(long number)
{
	for (size_t i = 0; i < LENGTH(layouts); i++)
		if (layouts[i].number == number)
			return &layouts[i];
	return NULL;
}

// A signal does not cut the writing of a file.
static bool is_blocking_stream(const struct target *target, int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", target->tid, fd);
	struct stat status;
	char info[256];
	file_read_into(info, sizeof(info), "/proc/%d/fdinfo/%d", target->tid, fd);
	const char *flags = strstr(info, "flags:");
	return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK) &&
	       stat(path, &status) == 0 &&
	       (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode));
}

bool transfer_can_be_cut(const struct target *target, const struct arch_system_call *call)
{
	const struct layout *layout = layout_of(call->number);
	uint64_t flags = layout && layout->flags ? call->args[layout->flags] : 0;
	return layout && !(flags & (MSG_DONTWAIT | MSG_PEEK)) &&
	       (!layout->receives || (flags & MSG_WAITALL)) &&
	       is_blocking_stream(target, (int)call->args[0]);
}

static bool read_vector(struct transfer *transfer)
{
	const struct target *target = transfer->tracee->target;
	const struct layout *layout = transfer->layout;
	const uint64_t *args = transfer->call.args;
	struct msghdr message = { .msg_iov = (void *)args[layout->vector],
				  .msg_iovlen = args[layout->size] };
	if (layout->message &&
	    !target_read(target, args[layout->message], &message, sizeof(message)))
		return false;
	return message.msg_iovlen <= IOV_MAX &&
	       target_read(target, (uintptr_t)message.msg_iov,
			   vec_extend(&transfer->parts, message.msg_iovlen),
			   message.msg_iovlen * sizeof(struct iovec));
}

static void read_parts(struct transfer *transfer)
{
	const struct layout *layout = transfer->layout;
	const uint64_t *args = transfer->call.args;
	if (!layout->vector && !layout->message)
		vec_push(&transfer->parts, { (void *)args[layout->buffer], args[layout->size] });
	else if (!read_vector(transfer))
		transfer->parts.count = 0;
	VEC_EACH(part, &transfer->parts)
		transfer->size += part->iov_len;
}

static void skip_bytes(struct transfer *transfer, size_t count)
{
	VEC_EACH(part, &transfer->parts) {
		size_t skipped = MIN(count, part->iov_len);
		*part = (struct iovec){ (char *)part->iov_base + skipped, part->iov_len - skipped };
		count -= skipped;
	}
}

static void move_rest(struct transfer *transfer)
{
	const struct target *target = transfer->tracee->target;
	const struct layout *layout = transfer->layout;
	struct arch_system_call rest = transfer->call;
	uint64_t vector = transfer->scratch + sizeof(struct msghdr);
	struct msghdr message = { .msg_iov = (void *)vector, .msg_iovlen = transfer->parts.count };
	target_write(target, transfer->scratch, &message, sizeof(message));
	target_write(target, vector, transfer->parts.items,
		     message.msg_iovlen * sizeof(struct iovec));
	if (layout->message)
		rest.args[layout->message] = transfer->scratch;
	else if (layout->vector)
		rest.args[layout->vector] = vector;
	else
		rest.args[layout->size] = transfer->parts.items->iov_len;
	if (layout->buffer)
		rest.args[layout->buffer] = (uintptr_t)transfer->parts.items->iov_base;
	if (layout->address)
		rest.args[layout->address] = 0;
	tracee_start_system_call(transfer->tracee, &rest);
}

static void transfer_free(struct transfer *transfer)
{
	vec_free(&transfer->parts);
	free(transfer);
}
DEFINE_AUTO(struct transfer *, transfer_free)

// Before Linux 5.15, Unix sockets of every type share a name, and none is taken for a stream.
static bool is_stream_socket(const struct target *target, int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", target->tid, fd);
	char protocol[32] = "";
	getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1);
	return text_starts_with(protocol, "TCP") || text_starts_with(protocol, "MPTCP") ||
	       strcmp(protocol, "UNIX-STREAM") == 0;
}

struct transfer *transfer_resume(struct tracee *tracee)
{
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	if (tracee->state != TRACEE_STOPPED || tracee->saved || call.result <= 0 ||
	    !layout_of(call.number))
		return NULL;
	AUTO(transfer_free) struct transfer *transfer = xcalloc(1, sizeof(*transfer));
	*transfer = (struct transfer){ tracee, layout_of(call.number), call };
	read_parts(transfer);
	if ((uint64_t)call.result >= transfer->size ||
	    !transfer_can_be_cut(tracee->target, &call) ||
	    (transfer->layout->receives && !is_stream_socket(tracee->target, (int)call.args[0])))
		return NULL;
	transfer->scratch = tracee_save_state(
		tracee, sizeof(struct msghdr) + transfer->parts.count * sizeof(struct iovec), 0);
	if (!transfer->scratch)
		return NULL;
	skip_bytes(transfer, call.result);
	// Should we die, the frame gives the program this result. Most likely the rest does all go.
	call.result = (long)transfer->size;
	arch_set_system_call(&tracee->saved->user, &call);
	tracee_write_frame(tracee, transfer->scratch);
	move_rest(transfer);
	return take(&transfer);
}

bool transfer_advance(struct transfer *transfer)
{
	struct tracee *tracee = transfer->tracee;
	while (tracee_poll(tracee) && tracee->state != TRACEE_GONE) {
		if (!tracee_call_has_returned(tracee)) {
			tracee_step(tracee);
			continue;
		}
		long result = arch_system_call_of(&tracee->user).result;
		skip_bytes(transfer, MAX(result, 0));
		transfer->call.result += MAX(result, 0);
		// A signal that is ignored cuts a call short only because we are tracing.
		if ((uint64_t)transfer->call.result < transfer->size &&
		    (result > 0 || arch_will_restart(result)) &&
		    !tracee_has_handler_to_run(tracee)) {
			move_rest(transfer);
			continue;
		}
		arch_set_system_call(&tracee->saved->user, &transfer->call);
		tracee_release(tracee);
	}
	bool is_over = tracee->state == TRACEE_GONE;
	if (is_over) {
		free(tracee->saved);
		free(tracee);
		transfer_free(transfer);
	}
	return is_over;
}
