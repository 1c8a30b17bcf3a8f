#pragma once
#include "pmu/sample.h"

// Tells a sink of the threads and mappings that a process had before the kernel began to report.
void existing_report(pid_t pid, const struct sample_sink *sink);
