// Whether a slow unit did more work than usual, or the same work more slowly.
#pragma once
#include "model/incident.h"

enum work {
	WORK_UNKNOWN,
	WORK_MORE,
	WORK_SLOWER,
};

enum work work_judge(const struct incident *incident);
const char *work_name(enum work work); // NULL for unknown.
