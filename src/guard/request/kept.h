// Reads what agents keep of requests, out of their own processes.
#pragma once
#include "guard/link/shmem.h"
#include "guard/request/request.h"

// The latest input of the slot's thread, which the caller knows to be ours. False if there is none.
bool kept_read(const struct shmem *shmem, const struct slot *slot, pid_t tid,
	       struct kept_request *out);
struct request kept_parse(const struct shmem *shmem, const struct kept_request *kept);
struct request_kind kept_kind(const struct kept_request *kept);

// See struct late_reply.
struct timed_request {
	pid_t pid, tid; // Of the thread that answered.
	int64_t start_ns, elapsed_ns, own_ns, queued_ns;
	bool is_handed_over;
	char *client, *back_end; // Or NULL.
	struct request request;
	struct request_kind kind;
	uint32_t class, weight;
};

void timed_request_free(struct timed_request *timed);
bool kept_may_read(struct shmem *shmem, pid_t pid, pid_t tid); // The process is here, and ours.
// From the late_reply that ended then, in such a process.
bool kept_read_timed(const struct shmem *shmem, pid_t pid, pid_t tid, uint64_t address,
		     uint64_t end_ticks, struct timed_request *out);
// The next late reply of which an agent has given notice. `*read_count` starts at 0. Each notice
// uses up a try, since a false one costs as much as a true one.
bool kept_next_reply(struct shmem *shmem, uint32_t *read_count, int *tries_left,
		     struct timed_request *out);
