// The agent's state. It is a guest in someone else's process: it never exits, allocates from the
// heap or changes errno, and makes its own system calls, since libc's may be patched to come here.
#pragma once
#include "abi/cutter_state.h"
#include "abi/slots.h"
#include "arch/cpu.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define SYS_ARGS(number, a, b, c, d, e, f, ...) \
	agent_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// Returns the result, or minus the errno. A call that would kill the program fails with EPERM.
#define SYS(name, ...) SYS_ARGS(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

// Every wrapped call fits this. Only syscall(2) has a seventh argument.
typedef long libc_function(long, long, long, long, long, long, long);

// A wrapped call, as the program made it.
struct call {
	enum libc_call which;
	long args[7];
	struct arch_caller caller;
};

// A wait_rule for this process's addresses.
struct idle_wait {
	struct idle_rule rule;
	uint8_t call, frame_count;
	int32_t fd;
	uint32_t words_above[MAX_WAIT_FRAMES];
	uint64_t returns_to[MAX_WAIT_FRAMES];
};

// Between two units a server's own work evicts all of this, so what a unit reads shares one page.
struct agent {
	_Alignas(ARCH_PAGE_SIZE) const struct board *board;
	_Atomic uint32_t phase; // The one that this process is patched for.
	bool is_plain; // Guarding a native loop with no ptrace handshake: the wrappers' short path.
	uint8_t marker_count, wait_count;
	struct cutter_process loops;
	intptr_t thread_offset;
	int (*kernel_clock)(clockid_t, struct timespec *); // NULL if the CPU's ticks will do.
	uint64_t quick_ticks; // A shorter unit can neither overrun nor be a slice of a job.
	uint64_t lowest_backlog_limit_ticks;
	uint64_t idle_calls;
	uint64_t late_reply_ticks; // As in the rules, like the next.
	bool sees_replies;
	uint32_t request_bytes; // How many of a request's are kept.
	struct marker markers[MAX_MARKERS];
	libc_function *originals[CALL_COUNT];
	// Recent elections: a hash of the votes in the high bits, and the class in the low byte.
	_Atomic uint64_t *elections, few_elections[128];
	uint8_t election_shift;
	struct idle_wait waits[MAX_WAITS]; // The page ends after the first few.

	struct slots_header *header;
	struct slot *slots;
	uint32_t executable; // Its place in the header's has_served.
	bool is_learning;    // There are no thresholds yet.
	bool is_injected;    // The program has its guards built in, and they are at work.
	bool is_untraced;    // Other processes use up the budget for tracing.
	_Atomic uint64_t many_elections[4096]; // For so many types that the few would collide.
};

// See agent/backlogs.h.
struct job {
	uint64_t slice_ticks;	 // The turn's longest unit, if it could be a slice; or 0.
	uint64_t deadline_ticks; // Until then, a wait does not end the backlog. 0 if there is no
				 // job.
	uint64_t paused_ticks;
	int32_t slice_fd, last_fd; // What that unit read, and what the one of the turn before did.
	// Whether checked_fd is a pipe or a terminal, and until when that is believed.
	int32_t checked_fd;
	bool is_feed;
	uint64_t checked_until_ticks;
};

// See agent/requests.h.
struct follower {
	bool serves, is_poller;
	int32_t held_fd;     // The client whose input it last took, plus one; or 0.
	int32_t epoll_fd;    // The set on which it last was idle, plus one; or 0.
	uint32_t owed_count; // The requests that it has read, less those that it has answered.
	uint64_t replied_in_ticks; // The start of its latest unit to have written to a client.
	uintptr_t job_sp;	   // The shallowest of its idle waits, or 0.
	uint32_t idle_places[16];  // Hashes of those near it, the latest first.
};

// See agent/inputs.h.
struct reader {
	struct kept_request *kept; // Or NULL.
	int32_t fd;		   // Of the client that it last read.
	enum {
		// Too little has come to be a request. A goodbye must not replace the last one.
		READER_HOLDING,
		READER_KEEPING,
		READER_LOST, // It has come back to a request whose start it no longer has.
	} state;
	uint8_t serial; // Of that client's request.
	uint8_t held_size, held[8];
	bool is_decrypted; // So the socket's own bytes are passed over.
};

// See agent/replies.h.
struct replier {
	struct exchange *reading; // The request that it has just read, and is still working on.
	uint64_t idle_ticks, idle_since_ticks;
	uint32_t idle_count;
	uint32_t unsampled_units;
	// The reply that ended the longest stretch of work in its latest unit to have had one. NULL
	// if that unit had read the request itself.
	struct exchange *longest;
	uint64_t longest_ticks, replied_ticks;
};

struct thread {
	struct slot *slot;	  // Stubs write through this, so it is never NULL: see idle_slot.
	struct slot_stats *stats; // NULL until the thread has a slot of its own.
	uint64_t start_ticks;	  // Of the current unit, or 0.
	uint64_t backlog_ticks;	  // As in the slot, which others can write.
	uint64_t marker_return;	  // The return address of the call at the cutter's marker_sp.
	struct reader reader;
	int32_t last_socket; // That it read.
	struct job job;
	struct cutter cutter;
	bool has_left;		 // It is exiting, or found no slot free.
	bool is_pthread;	 // It is known not to be its process's first.
	int pipes[LATEST_PIPES]; // The read ends, plus one, of those that it opened. The latest
				 // first.
	uintptr_t work_sp;	 // Of the latest poll that was found to be for no client.
	uint64_t hung_up_ticks; // The start of the latest unit that closed its client's connection.
	struct follower follower;
	struct replier replier;
	bool knows_loop;			 // It has passed a marker or an idle wait.
	uint32_t reads_outside, unguarded_reads; // See agent/coverage.h.
	struct tracer *tracer;
	uint16_t calls_untraced; // Wraps.
};

#pragma GCC visibility push(hidden)
extern struct agent agent;
extern __thread struct thread thread __attribute__((tls_model("initial-exec")));
extern struct slot idle_slot; // Takes the votes of every thread that has no slot.
// Whether a seccomp filter that the program has installed would kill it for this call.
bool filters_forbid(long number, const uint64_t args[6]);
ARCH_HOOK void clock_read_kernel(uint64_t *ns);
#pragma GCC visibility pop

static inline long agent_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (filters_forbid(number, (uint64_t[]){ a, b, c, d, e, f }))
		return -EPERM;
	return arch_syscall(number, a, b, c, d, e, f);
}

static inline uint64_t agent_ticks(void)
{
	if (LIKELY(!agent.kernel_clock))
		return arch_ticks();
	uint64_t ns = 0;
	ARCH_CALL_HOOK(clock_read_kernel, &ns, 0);
	return ns;
}

static inline void agent_set_phase(enum phase phase)
{
	agent.phase = phase;
	agent.is_plain = phase == PHASE_GUARD && !agent.board->stops_by_ptrace &&
			 !rules_follow_requests(&agent.board->rules) && !agent.late_reply_ticks;
}

static inline void agent_note_served(void)
{
	if (!agent.header->has_served[agent.executable])
		agent.header->has_served[agent.executable] = true;
}

static inline void agent_post_overrun(struct thread *self, struct overrun overrun)
{
	uint32_t count = self->slot->overrun_count;
	self->stats->overruns[count % OVERRUN_RING] = overrun;
	atomic_store_explicit(&self->slot->overrun_count, count + 1, memory_order_release);
}

static inline void agent_count_trouble(enum trouble trouble)
{
	agent.header->troubles[trouble]++;
}

// The address that mmap returned, or NULL.
static inline void *agent_mapped(long result)
{
	return result < 0 ? NULL : (void *)result;
}

// Zeroed pages, for munmap to free; or NULL.
static inline void *agent_alloc(size_t size)
{
	return agent_mapped(
		SYS(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

static inline uintptr_t page_start(uintptr_t address)
{
	return ROUND_DOWN(address, ARCH_PAGE_SIZE);
}
