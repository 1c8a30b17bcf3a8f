// Chooses the folder of the CPU that we are built for.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "arch/arm64/machine.h"
#else
#error "src/arch has no folder for this CPU"
#endif
