// From a Method and a place in its bytecode to a frame with a name, a line and an origin.
#pragma once
#include "binary/runtime/hotspot/vm.h"

struct java_method {
	uint64_t constant, pool, klass; // Its ConstMethod, ConstantPool and InstanceKlass.
	uint64_t code, code_size;	// A native method has no bytecode.
};

#define NO_BCI UINT32_MAX

// A failure of these two is left in vm->memory.
struct java_method hotspot_read_method(struct hotspot *vm, uint64_t address);
struct stack_frame hotspot_method_frame(struct hotspot *vm, const struct java_method *method,
					uint32_t bci);
