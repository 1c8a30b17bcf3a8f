#include "guard/link/shmem.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "guard/link/mapped.h"
#include "guard/link/ticks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
	GUARD_PLANS_SIZE = 1 << 20,
	TRACE_PLANS_SIZE = 128 << 20,
};

#define OWN_PID_LIFE_NS NS_PER_S
#define PLANS_START ROUND_UP(sizeof(struct board), ARCH_PAGE_SIZE)

// Returns MAP_FAILED and sets errno, as mmap does.
static void *create_memory(const char *name, size_t size, int *fd)
{
	// Sealed, so that no agent can shrink it under us and make us fault.
	*fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*fd < 0 || fchmod(*fd, 0600) < 0 || ftruncate(*fd, (off_t)size) < 0 ||
	    fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return MAP_FAILED;
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
}

static struct error *memory_refused(size_t size)
{
	return error_hint(
		error_os(errno, "cannot make %zu MiB of shared memory", (size >> 20) + 1),
		"Raise the limits on address space, file size and open files (ulimit -v, -f, -n).");
}

// The memory is mostly never touched, but counts against limits, and the program's comes first.
static void fit_limits(struct board *sizes, size_t *board_size)
{
	struct rlimit space, file;
	getrlimit(RLIMIT_AS, &space);
	getrlimit(RLIMIT_FSIZE, &file);
	size_t allowed = MIN(space.rlim_cur / 32, file.rlim_cur);
	*board_size = MIN(*board_size, MAX(allowed, 2 * sizeof(struct board)));
	while (slots_size(sizes) > allowed && sizes->slot_count > SLOT_COUNT_STEP) {
		sizes->slot_count /= 2;
		sizes->ring_count /= 2;
	}
}

struct error *shmem_open(uint32_t class_count, bool traces, struct shmem **out)
{
	AUTO(shmem_free) struct shmem *shmem = xcalloc(1, sizeof(*shmem));
	shmem->board_fd = shmem->slots_fd = -1;
	shmem->board_used = PLANS_START;
	shmem->board_size = traces ? TRACE_PLANS_SIZE : GUARD_PLANS_SIZE;
	AUTO_FREE struct board *sizes = xcalloc(1, sizeof(*sizes));
	sizes->slot_count = MOST_SLOTS;
	sizes->class_count = class_count;
	sizes->ring_count = traces ? MAX_RINGS : 0;
	fit_limits(sizes, &shmem->board_size);

	void *board = create_memory("perfguard-board", shmem->board_size, &shmem->board_fd);
	if (board == MAP_FAILED)
		return memory_refused(shmem->board_size);
	shmem->board = memcpy(board, sizes, sizeof(*sizes));
	void *slots = create_memory(SLOTS_NAME, slots_size(sizes), &shmem->slots_fd);
	if (slots == MAP_FAILED)
		return memory_refused(slots_size(sizes));
	shmem->slots = slots_at(slots, sizes);
	shmem->board->version = ABI_VERSION;
	shmem->board->size = shmem->board_size;
	shmem->board->supervisor = getpid();
	shmem->is_named = xcalloc(sizes->slot_count, sizeof(bool));
	struct stat status;
	shmem->slots_inode = fstat(shmem->slots_fd, &status) == 0 ? status.st_ino : 0;
	shmem->ticks_per_ns = ticks_choose(shmem->board);
	shmem->opened_ticks = ticks_now(shmem->board);
	*out = take(&shmem);
	return NULL;
}

void shmem_free(struct shmem *shmem)
{
	if (!shmem)
		return;
	if (shmem->slots.header)
		munmap(shmem->slots.header, slots_size(shmem->board));
	if (shmem->board)
		munmap(shmem->board, shmem->board_size);
	close_fd(&shmem->board_fd);
	close_fd(&shmem->slots_fd);
	map_free(&shmem->namespace.processes);
	free(shmem->is_named);
	free(shmem);
}

bool shmem_post_plan(struct shmem *shmem, const struct plan *plan)
{
	struct board *board = shmem->board;
	size_t size = ROUND_UP(plan_size(plan), ARCH_PAGE_SIZE);
	// Plans for tracing leave room for those that will replace them.
	size_t kept = plan->phase == PHASE_TRACE ? MIN(GUARD_PLANS_SIZE, shmem->board_size / 4) : 0;
	if (shmem->board_used + size + kept > shmem->board_size ||
	    board->plan_count == LENGTH(board->plans))
		return false;
	memcpy((char *)board + shmem->board_used, plan, plan_size(plan));
	board->plans[board->plan_count] =
		(struct plan_entry){ board_plan_key(plan->phase, &plan->id), shmem->board_used,
				     plan_size(plan) };
	board->plan_count++;
	syscall(SYS_futex, &board->plan_count, FUTEX_WAKE, INT32_MAX);
	shmem->board_used += size;
	if (plan->phase == PHASE_TRACE)
		shmem->trace_cost_bytes += plan_cost_bytes(plan);
	return true;
}

const struct plan *shmem_find_plan(const struct shmem *shmem, enum phase phase,
				   const struct module_id *id)
{
	const struct plan_entry *entry = board_find_plan(shmem->board, phase, id);
	return entry ? (const void *)((const char *)shmem->board + entry->offset) : NULL;
}

static int reopen(int fd, int access)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return open(path, access | O_CLOEXEC);
}

// shmem_has_members holds the other kind of lock for a moment.
static bool lock_as_member(int fd)
{
	enum { MOST_TRIES = 100 };
	for (int i = 0; i < MOST_TRIES; i++, poll(NULL, 0, 1))
		if (flock(fd, LOCK_SH | LOCK_NB) == 0)
			return true;
	return false;
}

// A lock belongs to the open file, and a mapping keeps that open, through every fork and however
// many descriptors the program closes. So the lock lasts just as long as some member does.
bool shmem_admit(const struct shmem *shmem, int fds[2])
{
	AUTO_FD int board = reopen(shmem->board_fd, O_RDONLY);
	AUTO_FD int slots = reopen(shmem->slots_fd, O_RDWR);
	if (board < 0 || slots < 0 || !lock_as_member(slots))
		return false;
	fds[0] = take_fd(&board);
	fds[1] = take_fd(&slots);
	return true;
}

bool shmem_send_fds(int connection, const int *fds, size_t count)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} control = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
	struct msghdr message = { .msg_iov = &(struct iovec){ "y", 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	return sendmsg(connection, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
}

bool shmem_has_members(const struct shmem *shmem)
{
	return flock(shmem->slots_fd, LOCK_EX | LOCK_NB) < 0 || flock(shmem->slots_fd, LOCK_UN) < 0;
}

// A large program's maps take a millisecond to read, so the answer for its process is kept a while.
bool shmem_is_foreign(struct shmem *shmem, pid_t pid, pid_t tid)
{
	int64_t now_ns = clock_now_ns();
	if (pid == shmem->own_pid && now_ns < shmem->own_until_ns)
		return false;
	AUTO_MAPS maps_vec maps = maps_read(tid);
	if (!maps.count)
		return errno == ESRCH;
	if (!mapped_has_slots(&maps, shmem->slots_inode))
		return true;
	if (proc_is_alive(pid, tid)) {
		shmem->own_pid = pid;
		shmem->own_until_ns = now_ns + OWN_PID_LIFE_NS;
	}
	return false;
}

uint32_t shmem_slots_used(const struct shmem *shmem)
{
	uint32_t used = shmem->slots.header->slots_used;
	return MIN(used, shmem->board->slot_count);
}

uint32_t shmem_count_units(const struct shmem *shmem)
{
	uint32_t units = 0;
	for (uint32_t i = 0, used = shmem_slots_used(shmem); i < used; i++)
		units += shmem->slots.slots[i].unit_count;
	return units;
}

void shmem_name_thread(struct shmem *shmem, uint32_t index)
{
	struct slot *slot = &shmem->slots.slots[index];
	if (!shmem->namespace.inode || shmem->is_named[index] || slot->state < SLOT_LIVE)
		return;
	pid_t pid = slot->pid, tid = slot->tid;
	namespace_translate(&shmem->namespace, &pid, &tid);
	// One that has gone already gets IDs that no thread can have.
	slot->pid = pid ?: INT32_MAX;
	slot->tid = tid ?: INT32_MAX;
	shmem->is_named[index] = true;
}

void shmem_free_slot(struct shmem *shmem, uint32_t index)
{
	struct slot *slot = &shmem->slots.slots[index];
	uint32_t ring = slot->ring - 1;
	if (ring < shmem->board->ring_count)
		shmem->slots.header->ring_taken[ring] = false;
	shmem->is_named[index] = false;
	slot->ring = 0;
	slot->start_ticks = slot->backlog_ticks = 0;
	slot->has_served = false;
	slot->wants_jumps = slot->in_call = slot->stop_pending = false;
	slot->state = SLOT_FREE;
}

void shmem_release_rings(struct shmem *shmem)
{
	madvise(shmem->slots.rings, shmem->board->ring_count * sizeof(struct trace_ring),
		MADV_REMOVE);
}

void shmem_release_slots(struct shmem *shmem)
{
	madvise(shmem->slots.header, slots_size(shmem->board), MADV_REMOVE);
}

static const struct {
	const char *message, *advice;
} trouble_texts[TROUBLE_COUNT] = {
	[TROUBLE_NO_SLOT] = {
		"the program has more threads than there are slots, and the rest go unguarded",
		"Up to 4,096 are guarded at a time; fewer under a low ulimit -v.",
	},
	[TROUBLE_NO_ROOM] = {
		"a module has no free address space near it, and goes unguarded",
		"Raise the limit on address space (ulimit -v).",
	},
	[TROUBLE_READ_ONLY] = {
		"the agent may not write to the program's code, so some of it goes unguarded",
		"Allow mprotect with PROT_EXEC (MemoryDenyWriteExecute=no), or let perfguard use ptrace.",
	},
	[TROUBLE_CODE_CHANGED] = {
		"something else has patched a function that perfguard needs, so it is left alone",
		"Remove any debugger's breakpoints and uprobes from the program.",
	},
	[TROUBLE_SHADOW_STACK] = {
		"the program runs with a shadow stack, so it goes unguarded",
		ARCH_SHADOW_STACK_ADVICE,
	},
	[TROUBLE_FILTER] = {
		"the program confines itself in a way that the agent would not survive, so some of it goes unguarded",
		"Give it a profile that was learned without its sandbox, or allow the calls in docs/safety.md.",
	},
	[TROUBLE_UNREADABLE_AGENT] = {
		"a launcher cannot read the agent, so what it starts goes unguarded",
		"Install perfguard where the program's user can read it, or use 'perfguard attach'.",
	},
};

void shmem_report_troubles(const struct shmem *shmem)
{
	static bool said[TROUBLE_COUNT];
	for (enum trouble trouble = 0; trouble < TROUBLE_COUNT; trouble++) {
		if (shmem->slots.header->troubles[trouble] && !said[trouble]) {
			notice_with_detail(trouble_texts[trouble].message,
					   trouble_texts[trouble].advice);
			said[trouble] = true;
		}
	}
}
