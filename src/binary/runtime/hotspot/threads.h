// The JVM's records of its Java threads. A JavaThread is given by its address, and 0 is none.
#pragma once
#include "binary/runtime/hotspot/vm.h"

typedef bool java_thread_test(struct hotspot *vm, uint64_t java_thread, uint64_t value);

uint64_t hotspot_find_thread(struct hotspot *vm, java_thread_test *test, uint64_t value);
java_thread_test hotspot_stack_holds; // The value is an address.
uint64_t hotspot_java_thread(struct hotspot *vm, const struct runtime_thread *thread);
pid_t hotspot_thread_id(struct hotspot *vm, uint64_t java_thread);
