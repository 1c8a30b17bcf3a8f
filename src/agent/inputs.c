#include "agent/inputs.h"

#include "agent/descriptors.h"
#include "agent/private.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static struct private_table requests;

// These are touched only while replies are seen.
static struct stream {
	uint8_t serial : 7; // Of its latest request, whose start another thread may have read.
	bool awaits_body : 1;
} streams[MOST_DESCRIPTORS];

void inputs_begin_thread(uint32_t slot)
{
	struct kept_request *kept = private_record(&requests, slot, sizeof(*kept));
	if (kept)
		kept->size = 0;
	thread.reader = (struct reader){ kept, .fd = -1 };
	thread.stats->request_address = (uintptr_t)kept;
}

// Returns how much of what was read there is room for.
static size_t copy_input(const struct iovec *part, size_t size, uint8_t *to, size_t room)
{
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
	bool has_waited = kept->backlog_ticks != thread.backlog_ticks ||
			  (!thread.backlog_ticks && kept->unit_count != thread.slot->unit_count);
	bool follows_another = is_loose && kept->is_loose && !has_waited &&
			       (kept->fd != fd || kept->is_one_of_several);
	kept->unit_ticks = thread.start_ticks;
	kept->backlog_ticks = thread.backlog_ticks;
	kept->read_ticks = is_loose ? agent_ticks() : thread.start_ticks;
	kept->unit_count = thread.slot->unit_count;
	kept->fd = fd;
	kept->is_loose = is_loose;
	kept->is_one_of_several = follows_another;
}

bool inputs_follow_stream(int fd, bool is_owed)
{
	struct stream *stream = &streams[fd];
	is_owed |= stream->awaits_body;
	*stream = (struct stream){ stream->serial + !is_owed };
	return is_owed;
}

// An HTTP client may wait for leave to send its body, and the write that gives leave is no reply.
static bool asks_to_continue(const struct iovec *part, size_t size)
{
	static const char word[] = "100-continue", end[] = "\r\n\r\n";
	const char *head = part->iov_base;
	if (size > part->iov_len || size < sizeof(word) + sizeof(end) || head[0] != 'P' ||
	    memcmp(head + size - strlen(end), end, strlen(end)) != 0)
		return false;
	for (size_t i = 0; i + sizeof(word) <= size; i++)
		if (head[i] == word[0] && memcmp(head + i, word, strlen(word)) == 0)
			return true;
	return false;
}

// Where replies are not seen, a request ends with its unit.
static bool goes_on(const struct reader *reader, int fd, bool is_owed)
{
	if (fd != reader->fd)
		return false;
	if (agent.sees_replies)
		return is_owed && reader->serial == streams[fd].serial;
	return reader->state == READER_HOLDING || reader->kept->unit_ticks == thread.start_ticks;
}

// The web's protocols, which interpreters speak, have longer goodbyes and no request as short.
static size_t longest_goodbye(void)
{
	enum { DATABASE_GOODBYE_BYTES = 5 };
	return agent.loops.rules[0].follows_requests ? sizeof(thread.reader.held)
						     : DATABASE_GOODBYE_BYTES;
}

void inputs_keep(const struct call *read, int fd, size_t size, bool is_owed, bool is_in_marker)
{
	struct reader *reader = &thread.reader;
	struct kept_request *kept = reader->kept;
	bool is_decrypted = call_role(read->which) == ROLE_DECRYPT;
	if (!kept || fd == STDIN_FILENO) // What a person types is none of our business.
		return;
	const struct iovec *parts = &(struct iovec){ (void *)read->args[1], size };
	if (read->which == CALL_readv)
		parts = (const struct iovec *)read->args[1];
	else if (read->which == CALL_recvmsg)
		parts = ((const struct msghdr *)read->args[1])->msg_iov;
	if (!goes_on(reader, fd, is_owed))
		*reader = (struct reader){ kept, fd, is_owed ? READER_LOST : READER_HOLDING };
	if (agent.sees_replies) {
		reader->serial = streams[fd].serial;
		streams[fd].awaits_body = asks_to_continue(parts, size);
	}
	if (reader->state == READER_LOST) {
		kept->size = 0;
		return;
	}
	if (reader->is_decrypted && !is_decrypted)
		return;
	if (is_decrypted && !reader->is_decrypted)
		*reader = (struct reader){ kept, fd, READER_HOLDING, reader->serial,
					   .is_decrypted = true };
	if (reader->state == READER_HOLDING) {
		size_t held = reader->held_size;
		if (held + size <= longest_goodbye()) {
			reader->held_size =
				held + copy_input(parts, size, reader->held + held, size);
			return;
		}
		__builtin_memcpy(kept->bytes, reader->held, sizeof(reader->held));
		kept->size = kept->whole_size = held;
		reader->state = READER_KEEPING;
	}
	if (!kept->size)
		copy_input(parts, size, kept->bytes, 1);
	size_t room = MAX(agent.request_bytes, request_head_bytes(kept->bytes[0]));
	size_t used = MIN(kept->size, room);
	kept->size = used + copy_input(parts, size, kept->bytes + used, room - used);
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
	struct kept_request *kept = thread.reader.kept;
	// Another thread may have read the client's next request since.
	if (!inputs_latest(fd) || thread.reader.serial != streams[fd].serial)
		return;
	kept->unit_ticks = thread.start_ticks;
	kept->is_loose = kept->is_one_of_several = false;
}

void inputs_note_close(int fd)
{
	if (agent.sees_replies)
		streams[fd].awaits_body = false;
	if (thread.reader.fd == fd)
		thread.reader.fd = -1;
}

void inputs_wipe(void)
{
	private_wipe(&requests);
}
