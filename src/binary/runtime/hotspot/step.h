// Unwinding through the code that HotSpot generates.
#pragma once
#include "binary/runtime/reader.h"

enum step_result hotspot_step(struct runtime *runtime, const struct runtime_thread *thread,
			      struct unwind_step *step);
