// The registers that unwinding needs of each sample.
#pragma once

// In perf's numbering: ax to ip, and r8 to r15.
#define SAMPLED_REGISTERS 0xff01ffULL
