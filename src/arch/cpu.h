// What the agent needs of the CPU.
#pragma once
#include "arch/machine.h"

#include ARCH_CPU_HEADER
