// SPDX-License-Identifier: GPL-2.0-or-later
#include "report.h"

#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_machine.h>
#include <pub_tool_stacktrace.h>
#include <pub_tool_threadstate.h>

static int pipe_fd = -1, own_pid;
static char pending[WIRE_MAX_RECORD];
static size_t pending_size;
static struct wire_record record; // The one being filled in.

int report_open(int fd)
{
	own_pid = VG_(getpid)();
	pipe_fd = VG_(safe_fd)(fd);
	VG_(fcntl)(pipe_fd, VKI_F_SETFD, 0); // The tool that follows an exec needs it too.
	return pipe_fd;
}

void report_flush(void)
{
	int written = 0;
	if (pending_size && pipe_fd >= 0) {
		do
			written = VG_(write)(pipe_fd, pending, (int)pending_size);
		while (written == -VKI_EINTR);
	}
	pending_size = 0;
	if (written >= 0)
		return;
	// Signals are blocked while the tool runs, so the program has not yet seen this one.
	vki_sigset_t broken_pipe = { { 1UL << (VKI_SIGPIPE - 1) } };
	vki_siginfo_t info;
	VG_(sigtimedwait_zero)(&broken_pipe, &info);
	pipe_fd = -1;
}

// Sends the record, as far as `end`.
static void send(enum wire_kind kind, int tid, const void *end)
{
	size_t size = (const char *)end - (const char *)&record;
	record.header = (struct wire_header){ kind, size, own_pid, tid };
	if (pending_size + size > sizeof(pending))
		report_flush();
	VG_(memcpy)(pending + pending_size, &record, size);
	pending_size += size;
}

void report_counts(int tid, const uint64_t *counts)
{
	VG_(memcpy)(record.counts, counts, sizeof(record.counts));
	send(WIRE_COUNTS, tid, record.counts + SIM_EVENT_COUNT);
}

// A block lies within one function, so its callers are the same at its end as at any step.
static unsigned unwind(const struct block *block, uint64_t *chain)
{
	ThreadId id = VG_(get_running_tid)();
	unsigned length = VG_(get_StackTrace_with_deltas)(
		id, chain, WIRE_MAX_CHAIN, NULL, NULL, (Word)(block->unwind_ip - VG_(get_IP)(id)),
		block->unwind_sp_offset);
	for (unsigned i = 1; i < length; i++) {
		// Past the outermost frame, Valgrind guesses.
		if (!VG_(am_is_valid_for_client)(chain[i], 1, VKI_PROT_EXEC))
			return i;
		chain[i]++; // It gives the last byte of the call.
	}
	return MAX(length, 1);
}

void report_sample(int tid, const struct block *block, Addr address, uint64_t period,
		   const uint64_t *counts)
{
	struct wire_sample *sample = &record.sample;
	struct vki_timespec now;
	VG_(clock_gettime)(&now, VKI_CLOCK_MONOTONIC);
	sample->time_ns = now.tv_sec * NS_PER_S + now.tv_nsec;
	sample->period = period;
	VG_(memcpy)(sample->counts, counts, sizeof(sample->counts));
	unsigned length = settings.wants_stacks ? unwind(block, sample->chain) : 1;
	sample->chain[0] = address;
	send(WIRE_SAMPLE, tid, sample->chain + length);
}

// Copies as much as fits, and returns the end of the copy.
static char *copy_text(char *to, size_t size, const char *text)
{
	size_t length = MIN(VG_(strlen)(text), size - 1);
	VG_(memcpy)(to, text, length);
	to[length] = '\0';
	return to + length + 1;
}

void report_code(Addr start, SizeT size)
{
	struct wire_mapping *mapping = &record.mapping;
	const NSegment *segment;
	for (Addr at = start; at - start < size && (segment = VG_(am_find_nsegment)(at));
	     at = segment->end + 1) {
		if (!segment->hasX)
			continue;
		const char *path = VG_(am_get_filename)(segment);
		mapping->start = segment->start;
		mapping->size = segment->end + 1 - segment->start;
		mapping->file_offset = segment->offset;
		send(WIRE_MAPPING, VG_(gettid)(),
		     copy_text(mapping->path, sizeof(mapping->path), path ?: "//anon"));
	}
}

void report_exec(void)
{
	send(WIRE_EXEC, own_pid, &record.header + 1);
}

void report_fork(void)
{
	record.parent = own_pid;
	own_pid = VG_(getpid)();
	send(WIRE_FORK, VG_(gettid)(), &record.parent + 1);
}

void report_exit(int tid)
{
	send(WIRE_EXIT, tid, &record.header + 1);
}
