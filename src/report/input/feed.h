// Reads the incidents of stores, one store at a time, and hands those that are wanted to a format.
#pragma once
#include "report/input/inputs.h"

// Returns how many there were. A store that fails is skipped from there on. The format's finish
// is left to the caller.
uint64_t feed_incidents(struct inputs *inputs, const struct filter *filter,
			const struct format *format, struct report *report);
