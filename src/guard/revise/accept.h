// Turns the incidents that the user accepts as normal into types of their own.
#pragma once
#include "guard/revise/builds.h"
#include "guard/revise/changes.h"
#include "guard/revise/history.h"

struct accept_options {
	const struct build_paths *where;
	bool may_raise; // The threshold of a type from which no guard can tell an incident.
	const int64_t *unaccepted_ns; // For each type, its shortest overrun that nobody accepted.
};

void accept_incidents(struct profile *profile, const struct history *history,
		      const struct accept_options *options, change_vec *changes);
