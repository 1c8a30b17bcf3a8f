// Appends machine code. Private to this folder.
#pragma once
#include "arch/stub.h"

#define EMIT(stubs, ...) \
	emit(stubs, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static inline void emit(struct arch_stubs *stubs, const void *bytes, size_t size)
{
	memcpy(vec_extend(&stubs->code, size), bytes, size);
}

static inline void emit_u32(struct arch_stubs *stubs, uint32_t value)
{
	emit(stubs, &value, sizeof(value));
}
