// One run of `record`: samples a program into a store.
#pragma once
#include "model/recording.h"
#include "pmu/meter.h"

struct store;

// The request's sink and what it wants of samples are set here. The recording is saved as it goes,
// so little is lost if we are killed. *status is how to exit if this fails, and else the program's
// status as waitpid gave it.
MUST_CHECK struct error *record_run(struct meter_request request, const char *store_path,
				    struct recording *recording, int *status);
// Tries a transaction too, so that a store which will never take one is refused before the program
// starts. Even on failure, *store may be the caller's to close.
MUST_CHECK struct error *record_open_store(const char *path, struct store **store);
