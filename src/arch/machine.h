// Chooses the folder of the CPU that we are built for. Other code reaches that folder only through
// the headers beside this one, which declare what it must implement:
// - kernels.h: loops with known counts. Counters need only that and ARCH_SAMPLED_REGISTERS.
// - cpu.h: the agent's inline primitives.
// - frame.h: registers and stack frames, for unwinding.
// - code.h: decoding, to find tail calls, to match two builds and to annotate.
// - site.h and stub.h: which functions can be patched, and the code that they then jump to.
// - tracee.h: calls in another process, for attach, and the agent's arch_wait_return.
// - trampoline.h: guards that lie in the file, for inject.
//
// The folder is named as `uname -m` prints it, by which Meson finds it. Its own machine.h has the
// constants and its meson.build the flags, as those of x86_64 show. The CPU must be 64-bit and
// little-endian.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "arch/aarch64/machine.h"
#else
#error "src/arch has no folder for this CPU"
#endif
