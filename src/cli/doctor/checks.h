// Tries each facility that perfguard uses, and changes nothing.
#pragma once
#include "base/error.h"

// What one try found. It holds no pointers, since it comes back from a child.
struct check_result {
	bool works;
	char detail[256];
	char remedy[512]; // The change that would allow it, or empty.
};

struct facility {
	const char *name, *purpose;
	// Returns why it does not work, with the remedy as the hint. Otherwise sets the detail.
	struct error *(*try)(struct check_result *result);
	const char *calls; // The system calls that a filter must allow.
};

// Each ends with a zeroed row.
extern const struct facility event_facilities[], process_facilities[];

// Tries it in a child, since a seccomp filter may kill whoever does.
struct check_result doctor_check(const struct facility *facility);
void check_describe(struct check_result *result, const char *format, ...) PRINTF(2);
