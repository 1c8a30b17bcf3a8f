// While tracing: what kind of descriptor a call reads or waits for, as trace_outcome bits.
#pragma once
#include "agent/agent.h"

// False for a read that takes no request, such as one of a regular file.
bool channels_describe(const struct call *call, uint32_t *outcome);
// Also remembers the channels that the process opens for itself.
uint32_t channels_note_result(const struct call *call, long result);
