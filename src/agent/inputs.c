#include "agent/inputs.h"

#include "agent/private.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static struct private_table requests;

void inputs_begin_thread(uint32_t slot)
{
	struct kept_request *kept = private_record(&requests, slot, sizeof(*kept));
	if (kept)
		kept->size = 0;
	thread.reader = (struct reader){ kept, .fd = -1 };
	thread.stats->request_address = (uintptr_t)kept;
}

// Returns how much of what was read there is room for.
static size_t copy_input(const struct call *read, size_t size, uint8_t *to, size_t room)
{
	const struct iovec *part = &(struct iovec){ (void *)read->args[1], size };
	if (read->which == CALL_readv)
		part = (const struct iovec *)read->args[1];
	else if (read->which == CALL_recvmsg)
		part = ((const struct msghdr *)read->args[1])->msg_iov;
	size_t wanted = MIN(size, room);
	for (size_t done = 0; done < wanted; part++) {
		size_t length = MIN(part->iov_len, wanted - done);
		memcpy(to + done, part->iov_base, length);
		done += length;
	}
	return wanted;
}

static void stamp(struct kept_request *kept, int fd, bool is_loose)
{
	bool follows_another = kept->is_loose && kept->backlog_ticks == thread.backlog_ticks &&
			       (kept->fd != fd || kept->is_one_of_several);
	kept->unit_ticks = thread.start_ticks;
	kept->backlog_ticks = thread.backlog_ticks;
	kept->read_ticks = is_loose ? agent_ticks() : thread.start_ticks;
	kept->unit_count = thread.slot->unit_count;
	kept->fd = fd;
	kept->is_loose = is_loose;
	kept->is_one_of_several = follows_another;
}

// Where replies are not seen, a request ends with its unit.
static bool goes_on(const struct reader *reader, int fd, bool is_owed)
{
	if (fd != reader->fd)
		return false;
	if (agent.sees_replies)
		return is_owed;
	return reader->state == READER_HOLDING || reader->kept->unit_ticks == thread.start_ticks;
}

void inputs_keep(const struct call *read, int fd, size_t size, bool is_owed, bool is_in_marker)
{
	struct reader *reader = &thread.reader;
	struct kept_request *kept = reader->kept;
	bool is_decrypted = call_role(read->which) == ROLE_DECRYPT;
	if (!kept || fd == STDIN_FILENO) // What a person types is none of our business.
		return;
	if (!goes_on(reader, fd, is_owed))
		*reader = (struct reader){ kept, fd, is_owed ? READER_LOST : READER_HOLDING };
	if (reader->state == READER_LOST) {
		kept->size = 0;
		return;
	}
	if (reader->is_decrypted && !is_decrypted)
		return;
	if (is_decrypted && !reader->is_decrypted)
		*reader = (struct reader){ kept, fd, READER_HOLDING, .is_decrypted = true };
	if (reader->state == READER_HOLDING) {
		size_t held = reader->held_size;
		if (held + size <= sizeof(reader->held)) {
			reader->held_size =
				held + copy_input(read, size, reader->held + held, size);
			return;
		}
		__builtin_memcpy(kept->bytes, reader->held, sizeof(reader->held));
		kept->size = kept->whole_size = held;
		reader->state = READER_KEEPING;
	}
	size_t used = MIN(kept->size, agent.request_bytes);
	kept->size = used + copy_input(read, size, kept->bytes + used, agent.request_bytes - used);
	kept->whole_size = MIN(kept->whole_size + size, UINT32_MAX);
	stamp(kept, fd, !is_in_marker);
}

const struct kept_request *inputs_latest(int fd)
{
	const struct reader *reader = &thread.reader;
	return reader->fd == fd && reader->state == READER_KEEPING ? reader->kept : NULL;
}

void inputs_pass_to_unit(int fd)
{
	if (inputs_latest(fd))
		thread.reader.kept->unit_ticks = thread.start_ticks;
}

void inputs_wipe(void)
{
	private_wipe(&requests);
}
