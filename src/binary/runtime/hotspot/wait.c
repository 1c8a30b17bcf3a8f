#include "binary/runtime/hotspot/wait.h"

#include "binary/runtime/hotspot/object.h"
#include "binary/runtime/hotspot/threads.h"

#include <pthread.h>
#include <stdio.h>

#define COLLECTION "a garbage collection"

static bool is_thread(struct hotspot *vm, uint64_t java_thread, uint64_t value)
{
	return java_thread == value;
}

static bool has_owner_id(struct hotspot *vm, uint64_t java_thread, uint64_t value)
{
	return peek_u64(vm->memory, java_thread + vm->layout.thread.owner_id) == value;
}

static bool has_object(struct hotspot *vm, uint64_t java_thread, uint64_t value)
{
	return hotspot_resolve(vm, java_thread + vm->layout.thread.object) == value;
}

static bool has_on_lock_stack(struct hotspot *vm, uint64_t java_thread, uint64_t value)
{
	enum { CAPACITY = 8 };
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t locks = java_thread + layout->thread.lock_stack;
	uint64_t top = java_thread + peek_u32(vm->memory, locks + layout->thread.lock_stack_top);
	uint64_t at = locks + layout->thread.lock_stack_base;
	for (int i = 0; i < CAPACITY && at < top; i++, at += WORD)
		if (peek_u64(vm->memory, at) == value)
			return true;
	return false;
}

// A thread that took the lock before it was contended has not written itself into the monitor. It
// has a record of the lock, either in one of its frames or on its lock stack.
static uint64_t find_monitor_owner(struct hotspot *vm, uint64_t monitor)
{
	enum { NO_OWNER, ANONYMOUS_OWNER };
	const struct hotspot_layout *layout = &vm->layout;
	uint64_t owner = peek_u64(vm->memory, monitor + layout->monitor.owner);
	if (owner == NO_OWNER)
		return 0;
	if (owner != ANONYMOUS_OWNER && layout->version >= 25)
		return hotspot_find_thread(vm, has_owner_id, owner);
	if (owner != ANONYMOUS_OWNER)
		return hotspot_find_thread(vm, is_thread, owner)
			       ?: hotspot_find_thread(vm, hotspot_stack_holds, owner);
	uint64_t record = layout->version >= 25
				  ? peek_u64(vm->memory, monitor + layout->monitor.stack_locker)
				  : 0;
	if (record)
		return hotspot_find_thread(vm, hotspot_stack_holds, record);
	uint64_t object = hotspot_resolve(vm, monitor + layout->monitor.object);
	return object ? hotspot_find_thread(vm, has_on_lock_stack, object) : 0;
}

// The locks of java.util.concurrent park a thread with their synchronizer as its blocker.
static uint64_t find_lock_owner(struct hotspot *vm, uint64_t java_thread)
{
	uint64_t object = hotspot_resolve(vm, java_thread + vm->layout.thread.object);
	return hotspot_follow(vm, hotspot_follow(vm, object, "parkBlocker"),
			      "exclusiveOwnerThread");
}

// HotSpot makes the futex call itself only for the barrier that holds threads at a safepoint.
static bool is_at_safepoint(const struct hotspot *vm, const struct stack *stack)
{
	const struct stack_frame *leaf = stack->frames;
	return stack->count > 1 && stack->frames[1].file == vm->runtime->module &&
	       leaf->file->image && leaf->function == image_export(leaf->file->image, "syscall");
}

static bool points_to_text(struct hotspot *vm, uint64_t at, const char *text)
{
	char found[32];
	size_t size = MIN(strlen(text) + 1, sizeof(found));
	return peek_bytes(vm->memory, peek_u64(vm->memory, at), found, size) &&
	       !memcmp(found, text, size);
}

// One of the VM's own locks is a pthread mutex, a condition, and a pointer to its name. A mutex
// begins with its futex.
static bool is_in_vm_mutex(struct hotspot *vm, uint64_t futex, const char *name)
{
	return points_to_text(vm, futex + sizeof(pthread_mutex_t) + sizeof(pthread_cond_t), name);
}

// Where a condition has its futexes depends on the C library.
static bool is_in_vm_lock(struct hotspot *vm, uint64_t futex, const char *name)
{
	for (size_t ahead = WORD; ahead <= sizeof(pthread_cond_t); ahead += WORD)
		if (points_to_text(vm, ROUND_DOWN(futex, WORD) + ahead, name))
			return true;
	return is_in_vm_mutex(vm, futex, name);
}

static bool is_collecting(struct hotspot *vm)
{
	uint64_t heap = peek_u64(vm->memory, vm->layout.statics.heap);
	return peek_u8(vm->memory, heap + vm->layout.is_collecting);
}

static bool is_in_method(const struct stack *stack, const char *name)
{
	for (size_t i = 0; i < stack->count; i++)
		if (stack->frames[i].name)
			return !strcmp(stack->frames[i].name, name);
	return false;
}

// A thread that needs a collection takes the heap's lock, and has the VM's thread stop the others.
static const char *find_vm_wait(struct hotspot *vm, uint64_t futex, const struct stack *stack)
{
	if (is_at_safepoint(vm, stack) || is_in_vm_lock(vm, futex, "VMOperation_lock"))
		return is_collecting(vm) ? COLLECTION : "a safepoint";
	return is_in_vm_mutex(vm, futex, "Heap_lock") && is_collecting(vm) ? COLLECTION : NULL;
}

static bool describe(struct hotspot *vm, const char *what, uint64_t holder, const char *how,
		     struct runtime_wait *out)
{
	snprintf(out->what, sizeof(out->what), "%s", what);
	out->holder = holder ? hotspot_thread_id(vm, holder) : 0;
	out->how = how;
	return true;
}

bool hotspot_find_wait(struct runtime *runtime, const struct runtime_thread *thread, uint64_t futex,
		       const struct stack *stack, struct runtime_wait *out)
{
	struct hotspot *vm = runtime->state;
	uint64_t java_thread = hotspot_java_thread(vm, thread);
	if (!java_thread)
		return false;
	if (is_in_method(stack, "java.lang.Runtime.gc"))
		return describe(vm, COLLECTION, 0, NULL, out);
	const char *what = find_vm_wait(vm, futex, stack);
	out->is_global = what;
	if (what)
		return describe(vm, what, 0, NULL, out);
	vm->memory->has_failed = false;
	uint64_t monitor = peek_u64(vm->memory, java_thread + vm->layout.thread.pending_monitor);
	if (monitor)
		return describe(vm, "a monitor", find_monitor_owner(vm, monitor),
				"holds the monitor", out);
	uint64_t owner = is_in_method(stack, "jdk.internal.misc.Unsafe.park")
				 ? find_lock_owner(vm, java_thread)
				 : 0;
	return owner && describe(vm, "a java.util.concurrent lock",
				 hotspot_find_thread(vm, has_object, owner), "holds the lock", out);
}
