// A thread's registers and the top of its stack at one moment. It is unwound and dropped.
#pragma once
#include "arch/frame.h"

#include <sys/types.h>

enum { CAPTURE_STACK_SIZE = 32768 };

struct capture {
	pid_t tid;
	int64_t time_ns; // On the monotonic clock.
	struct arch_registers registers;
	size_t stack_size;
	uint8_t stack[CAPTURE_STACK_SIZE]; // From sp upwards.
};
