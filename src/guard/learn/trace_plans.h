// Posts a plan for tracing each module that the program loads.
#pragma once
#include "guard/learn/catalog.h"
#include "guard/link/listener.h"

// Takes the image.
void trace_plans_add(struct catalog *catalog, struct shmem *shmem, struct image *image);
// Answers the agents that have asked for a plan. Once tracing is over the catalog is NULL, and
// their requests are dropped.
void trace_plans_answer(struct catalog *catalog, const struct listener *listener);
