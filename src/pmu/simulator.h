// Starts a command under our Valgrind tool, which is in sim/.
#pragma once
#include "pmu/simulator_wire.h"
#include "pmu/spelling.h"

// Gives the command line, which ends with NULL. The tool will write its records to `fd`, which the
// caller must let it inherit.
MUST_CHECK struct error *simulator_prepare(const struct wire_settings *settings, int fd,
					   char **command, string_vec *out);
