// Only the counters run on this CPU.
#pragma once

// In perf's numbering: x0 to x30, sp and pc.
#define ARCH_SAMPLED_REGISTERS 0x1ffffffffULL
