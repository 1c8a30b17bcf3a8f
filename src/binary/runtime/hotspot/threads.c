#include "binary/runtime/hotspot/threads.h"

uint64_t hotspot_find_thread(struct hotspot *vm, java_thread_test *test, uint64_t value)
{
	struct peeker *memory = vm->memory;
	uint64_t list = peek_u64(memory, vm->layout.statics.threads);
	uint64_t items = peek_u64(memory, list + vm->layout.threads.items);
	uint32_t count = peek_u32(memory, list + vm->layout.threads.length);
	for (uint64_t i = 0; i < count && !memory->has_failed; i++) {
		uint64_t java_thread = peek_u64(memory, items + i * WORD);
		if (test(vm, java_thread, value))
			return java_thread;
	}
	return 0;
}

bool hotspot_stack_holds(struct hotspot *vm, uint64_t java_thread, uint64_t value)
{
	uint64_t base = peek_u64(vm->memory, java_thread + vm->layout.thread.stack_base);
	return value < base &&
	       base - value <= peek_u64(vm->memory, java_thread + vm->layout.thread.stack_size);
}

pid_t hotspot_thread_id(struct hotspot *vm, uint64_t java_thread)
{
	uint64_t os_thread = peek_u64(vm->memory, java_thread + vm->layout.thread.os_thread);
	return (pid_t)peek_u32(vm->memory, os_thread + vm->layout.thread.tid);
}

uint64_t hotspot_java_thread(struct hotspot *vm, const struct runtime_thread *thread)
{
	uint64_t *known = &vm->java_threads[(size_t)thread->own_tid % LENGTH(vm->java_threads)];
	if (*known && hotspot_stack_holds(vm, *known, thread->sp) &&
	    hotspot_thread_id(vm, *known) == thread->own_tid)
		return *known;
	vm->memory->has_failed = false;
	return *known = hotspot_find_thread(vm, hotspot_stack_holds, thread->sp);
}
