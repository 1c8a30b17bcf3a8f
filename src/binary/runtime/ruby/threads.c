#include "binary/runtime/ruby/threads.h"

#include "base/text.h"
#include "binary/runtime/ruby/objects.h"

// Ruby's lists are rings, which this ends with 0. A thread begins with its node.
static uint64_t next_node(const struct ruby *ruby, uint64_t head, uint64_t node)
{
	uint64_t next = peek_u64(ruby->memory, node);
	return next == head || ruby->memory->has_failed ? 0 : next;
}

pid_t ruby_tid(const struct ruby *ruby, uint64_t thread)
{
	const struct ruby_layout *layout = ruby->layout;
	if (ruby->forked_tid && thread == peek_u64(ruby->memory, ruby->vm + VM_MAIN_THREAD))
		return ruby->forked_tid;
	if (thread && layout->thread_native)
		thread = peek_u64(ruby->memory, thread + layout->thread_native);
	return thread ? (pid_t)peek_u32(ruby->memory, thread + layout->native_tid) : 0;
}

static uint64_t search_threads(const struct ruby *ruby, pid_t own_tid)
{
	uint64_t ractors = ruby->vm + VM_RACTORS;
	for (uint64_t node = ractors; (node = next_node(ruby, ractors, node));) {
		uint64_t threads = node - ruby->ractor_node + ruby->ractor_threads;
		for (uint64_t thread = threads; (thread = next_node(ruby, threads, thread));)
			if (ruby_tid(ruby, thread) == own_tid)
				return thread;
	}
	return 0;
}

// Ruby reuses native threads, and one of its own that has ended may still hold the tid.
static bool is_living(const struct ruby *ruby, uint64_t thread)
{
	struct peeker *memory = ruby->memory;
	return thread && peek_u64(memory, thread + THREAD_VM) == ruby->vm &&
	       peek_u64(memory, peek_u64(memory, thread) + LIST_PREVIOUS) == thread;
}

uint64_t ruby_find_thread(struct ruby *ruby, pid_t own_tid)
{
	uint64_t *cached = &ruby->threads[(size_t)own_tid % CACHED_THREADS];
	if (!own_tid)
		return 0;
	if (!is_living(ruby, *cached) || ruby_tid(ruby, *cached) != own_tid) {
		ruby->memory->has_failed = false;
		*cached = search_threads(ruby, own_tid);
	}
	return *cached;
}

// Each ractor has one of its own.
static uint64_t gvl_of(const struct ruby *ruby, uint64_t thread)
{
	enum { GVL_AFTER_THREADS = 32 };
	return peek_u64(ruby->memory, thread + THREAD_RACTOR) + ruby->ractor_threads +
	       GVL_AFTER_THREADS;
}

static uint64_t gvl_owner(const struct ruby *ruby, uint64_t thread)
{
	return peek_u64(ruby->memory, gvl_of(ruby, thread) + ruby->layout->gvl_owner);
}

bool ruby_is_collecting(const struct ruby *ruby, uint64_t thread)
{
	enum { DURING_GC = 1 << 5 };
	return ruby->collector_flags && peek_u8(ruby->memory, ruby->collector_flags) & DURING_GC &&
	       gvl_owner(ruby, thread) == thread;
}

// A thread in the GVL's queue sleeps on the same futex as for any other reason. So we look for the
// head of the ring that the thread is in.
static bool waits_for_gvl(const struct ruby *ruby, uint64_t thread, uint64_t futex)
{
	const struct ruby_layout *layout = ruby->layout;
	uint64_t gvl = gvl_of(ruby, thread), own = thread + layout->thread_queue_node;
	for (uint64_t node = own; (node = next_node(ruby, own, node));)
		if (node - gvl < layout->gvl_size)
			return true;
	return futex - gvl < layout->gvl_size;
}

// The C structure of a Mutex, or 0 if the value is anything else.
static uint64_t as_mutex(const struct ruby *ruby, uint64_t value)
{
	enum { DATA = 32, TYPE_SAYS_EMBEDDED = 1 };
	struct peeker *memory = ruby->memory;
	if (!ruby_is(ruby, value, TYPE_DATA))
		return 0;
	uint64_t type = peek_u64(memory, value + ruby->layout->data_type);
	uint64_t name = peek_u64(memory, type & ~(uint64_t)TYPE_SAYS_EMBEDDED);
	if (strcmp(peek_c_string(memory, name), "mutex") != 0)
		return 0;
	return type & TYPE_SAYS_EMBEDDED ? value + DATA : peek_u64(memory, value + DATA);
}

// A patch release of 4.0 moved the thread's member by a word. Neither neighbour holds an object.
static uint64_t awaited_mutex(const struct ruby *ruby, uint64_t thread)
{
	uint64_t members[2], mutex = 0;
	peek_bytes(ruby->memory, thread + ruby->layout->thread_awaited_mutex, members,
		   sizeof(members));
	for (size_t i = 0; i < LENGTH(members) && !mutex; i++) {
		ruby->memory->has_failed = false;
		mutex = as_mutex(ruby, members[i]);
	}
	return mutex;
}

static uint64_t mutex_owner(const struct ruby *ruby, uint64_t mutex)
{
	enum { MUTEX_THREAD = 8, FIBER_CONTEXT = 80 };
	uint64_t fiber = peek_u64(ruby->memory, mutex);
	if (!fiber)
		return 0;
	return peek_u64(ruby->memory, ruby->layout->has_thread_in_mutex
					      ? mutex + MUTEX_THREAD
					      : fiber + FIBER_CONTEXT + CONTEXT_THREAD);
}

// A Monitor is built on a Mutex, so only the method that was called tells them apart.
static bool is_in_monitor(const struct stack *stack)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].name)
			return text_starts_with(stack->frames[i].name, "Monitor#");
	return false;
}

bool ruby_find_wait(struct runtime *runtime, const struct runtime_thread *thread, uint64_t futex,
		    const struct stack *stack, struct runtime_wait *out)
{
	struct ruby *ruby = runtime->state;
	uint64_t waiter = ruby_find_thread(ruby, thread->own_tid), mutex, holder;
	if (!waiter)
		return false;
	if (waits_for_gvl(ruby, waiter, futex)) {
		holder = gvl_owner(ruby, waiter);
		*out = holder && ruby_is_collecting(ruby, holder)
			       ? (struct runtime_wait){ "a garbage collection",
							.how = "collects garbage" }
			       : (struct runtime_wait){ "the GVL", .how = "holds the GVL" };
		out->is_global = true;
	} else if ((mutex = awaited_mutex(ruby, waiter))) {
		holder = mutex_owner(ruby, mutex);
		*out = is_in_monitor(stack)
			       ? (struct runtime_wait){ "a Monitor", .how = "holds the Monitor" }
			       : (struct runtime_wait){ "a Mutex", .how = "holds the Mutex" };
	} else {
		return false;
	}
	if (holder != waiter && is_living(ruby, holder))
		out->holder = ruby_tid(ruby, holder);
	return !ruby->memory->has_failed;
}
