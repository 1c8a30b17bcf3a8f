// What an audit holds for: a CPU model, its microcode, and a kernel.
#pragma once

struct machine_identity {
	char cpu[256], microcode[32], kernel[136];
};

struct machine_identity machine_identify(void);
