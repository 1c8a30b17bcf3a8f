// The forms that a report can take. Each is fed every incident, and then finishes.
#pragma once
#include "report/namer.h"
#include "store/reader.h"

#include <stdio.h>

struct report {
	FILE *out;
	struct namer namer;
	struct store_totals totals;
	size_t store_number; // Of the store being read, since ids are unique only within one.
	int64_t waits_for;   // The id of the incident that the current one waited for, or 0.
	void *state;	     // The format's own.
};

struct format {
	const char *name;
	void (*add)(struct report *report, struct incident **incident); // May take it.
	void (*finish)(struct report *report);				// May be NULL.
};

extern const struct format text_format, json_format, folded_format;

const struct format *format_named(const char *name); // Or NULL.
// Opens every store before it writes anything.
MUST_CHECK struct error *report_write(const struct format *format, char *const *paths, size_t count,
				      const char *debug_dir, FILE *out);
