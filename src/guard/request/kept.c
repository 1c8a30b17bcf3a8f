#include "guard/request/kept.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/link/ticks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <signal.h>

// The thread may be writing it, so it must read the same twice.
static bool read_steady(pid_t tid, uint64_t address, void *out, size_t size)
{
	AUTO_FREE void *again = xcalloc(1, size);
	return address && proc_read_memory(tid, address, out, size) == size &&
	       proc_read_memory(tid, address, again, size) == size && memcmp(out, again, size) == 0;
}

// The agent does not see fclose or dup2, and so may take a file for the client that had its number.
static bool has_become_file(pid_t tid, int fd)
{
	AUTO_FREE char *target = file_read_link("/proc/%d/fd/%d", tid, fd);
	return target && !text_starts_with(target, "socket:");
}

bool kept_read(const struct shmem *shmem, const struct slot *slot, pid_t tid,
	       struct kept_request *out)
{
	uint64_t address = slots_stats(&shmem->slots, slot - shmem->slots.slots)->request_address;
	return read_steady(tid, address, out, sizeof(*out)) && out->size &&
	       out->size <= sizeof(out->bytes) && !has_become_file(tid, out->fd);
}

struct request kept_parse(const struct shmem *shmem, const struct kept_request *kept)
{
	return request_parse(kept->bytes, kept->size, kept->whole_size, shmem->board->request_level,
			     NULL);
}

// A profile must serve at every level, so only what the lowest keeps may count.
struct request_kind kept_kind(const struct kept_request *kept)
{
	struct request_kind kind;
	struct request request =
		request_parse(kept->bytes, MIN(kept->size, request_head_bytes(kept->bytes[0])),
			      kept->whole_size, LEVEL_VERB, &kind);
	request_clear(&request);
	return kind;
}

static char *describe_address(const union socket_address *address)
{
	char host[INET6_ADDRSTRLEN];
	const char *path = address->local.sun_path;
	bool is_abstract = !path[0];
	switch (address->any.sa_family) {
	case AF_INET:
		inet_ntop(AF_INET, &address->inet.sin_addr, host, sizeof(host));
		return xasprintf("%s:%u", host, ntohs(address->inet.sin_port));
	case AF_INET6:
		inet_ntop(AF_INET6, &address->inet6.sin6_addr, host, sizeof(host));
		return xasprintf("[%s]:%u", host, ntohs(address->inet6.sin6_port));
	case AF_UNIX:
		if (!path[is_abstract])
			return NULL;
		return xasprintf("unix:%s%.*s", is_abstract ? "@" : "",
				 (int)sizeof(address->local.sun_path) - is_abstract,
				 path + is_abstract);
	default:
		return NULL;
	}
}

void timed_request_free(struct timed_request *timed)
{
	free(timed->client);
	free(timed->back_end);
	request_clear(&timed->request);
}

static bool is_plausible(const struct shmem *shmem, const struct late_reply *late,
			 uint64_t now_ticks)
{
	uint64_t elapsed = late->end_ticks - late->start_ticks;
	return shmem->opened_ticks <= late->start_ticks && late->start_ticks < late->end_ticks &&
	       late->end_ticks <= now_ticks && late->own_ticks <= elapsed &&
	       late->queued_ticks <= elapsed - late->own_ticks && late->size <= sizeof(late->bytes);
}

// A thread that serves one connection has often ended by now.
static pid_t living_thread(pid_t pid, pid_t tid)
{
	return tgkill(pid, tid, 0) == 0 || errno == EPERM ? tid : pid;
}

bool kept_may_read(struct shmem *shmem, pid_t pid, pid_t tid)
{
	tid = living_thread(pid, tid);
	return !shmem_is_foreign(shmem, pid, tid) && proc_is_alive(pid, tid);
}

bool kept_read_timed(const struct shmem *shmem, pid_t pid, pid_t tid, uint64_t address,
		     uint64_t end_ticks, struct timed_request *out)
{
	struct late_reply late;
	int64_t now_ns = clock_now_ns();
	uint64_t now_ticks = ticks_now(shmem->board);
	if (!read_steady(living_thread(pid, tid), address, &late, sizeof(late)) ||
	    late.end_ticks != end_ticks || !is_plausible(shmem, &late, now_ticks))
		return false;
	double ns_per_tick = 1 / shmem->ticks_per_ns;
	*out = (struct timed_request){
		pid,
		tid,
		now_ns - (int64_t)((double)(now_ticks - late.start_ticks) * ns_per_tick),
		(int64_t)((double)(end_ticks - late.start_ticks) * ns_per_tick),
		(int64_t)((double)late.own_ticks * ns_per_tick),
		(int64_t)((double)late.queued_ticks * ns_per_tick),
		*(const uint8_t *)&late.is_handed_over != 0,
		describe_address(&late.client),
		describe_address(&late.back_end),
	};
	out->class = late.class;
	out->weight = late.weight;
	if (late.size)
		out->request = request_parse(late.bytes, late.size, late.whole_size,
					     shmem->board->request_level, &out->kind);
	return true;
}

static bool follow_notice(struct shmem *shmem, struct late_notice *notice,
			  struct timed_request *out)
{
	uint64_t end_ticks = atomic_exchange(&notice->end_ticks, 0);
	uint32_t index = notice->slot;
	if (!end_ticks || index >= shmem_slots_used(shmem))
		return false;
	shmem_name_thread(shmem, index);
	pid_t pid = shmem->slots.slots[index].pid, tid = shmem->slots.slots[index].tid;
	return kept_may_read(shmem, pid, tid) &&
	       kept_read_timed(shmem, pid, tid, notice->address, end_ticks, out);
}

bool kept_next_reply(struct shmem *shmem, uint32_t *read_count, int *tries_left,
		     struct timed_request *out)
{
	struct slots_header *header = shmem->slots.header;
	uint32_t count = header->late_count;
	if (count - *read_count > LATE_REPLY_RING)
		*read_count = count - LATE_REPLY_RING;
	while (*read_count != count && (*tries_left)-- > 0) {
		struct late_notice *notice = &header->late_notices[*read_count % LATE_REPLY_RING];
		if (!notice->end_ticks && *read_count + 1 == count)
			return false; // It is still being written.
		++*read_count;
		if (follow_notice(shmem, notice, out))
			return true;
	}
	return false;
}
