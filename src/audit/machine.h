// What an audit holds for: a CPU model, its microcode, and a kernel.
#pragma once

struct machine {
	char cpu[256], microcode[32], kernel[136];
};

struct machine machine_identify(void);
