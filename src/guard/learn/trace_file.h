// Traces as a file, from which `learn --replay` learns again. docs/formats.md describes it.
#pragma once
#include "guard/learn/traces.h"

#define TRACE_FILE_VERSION 1

MUST_CHECK struct error *trace_file_save(const struct traces *traces, double ticks_per_ns,
					 const char *launcher, const char *path);
// Fills empty traces and their empty catalog. The modules must be the builds that were traced.
MUST_CHECK struct error *trace_file_load(const char *path, struct traces *traces,
					 double *ticks_per_ns, char **launcher);
