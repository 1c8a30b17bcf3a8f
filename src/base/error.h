// Errors as values. NULL is success; callers add context, and main prints once.
#pragma once
#include "base/memory.h"

struct error {
	char *message;
	char *hint; // What to try, or NULL.
	int code;   // An errno, or 0.
};

MUST_CHECK struct error *error_new(const char *format, ...) PRINTF(1)
	__attribute__((returns_nonnull));
MUST_CHECK struct error *error_os(int code, const char *format, ...) PRINTF(2)
	__attribute__((returns_nonnull));
// These two change err and return it. An earlier hint is more exact, so it stays.
MUST_CHECK struct error *error_wrap(struct error *err, const char *format, ...) PRINTF(2)
	__attribute__((returns_nonnull));
MUST_CHECK struct error *error_hint(struct error *err, const char *format, ...) PRINTF(2)
	__attribute__((returns_nonnull));

void error_print(struct error *err); // Also frees it. Accepts NULL.
void error_free(struct error *err);  // Accepts NULL.
// For callers that have a fallback: frees err, and says whether there was one.
bool error_discard(struct error *err);

// An error, or none, in a form that can be sent to another process. A long text loses its middle.
struct packed_error {
	bool is_set;
	int code;
	char message[1000], hint[500];
};

struct packed_error error_pack(struct error *err); // Also frees it. Accepts NULL.
MUST_CHECK struct error *error_unpack(const struct packed_error *packed);
