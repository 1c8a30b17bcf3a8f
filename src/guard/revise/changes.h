// What was done to a profile, or could not be, for the command to print.
#pragma once
#include "base/vec.h"

#define CHANGE_KINDS(X)                                                               \
	X(MODULE, "module") /* It has a new build. */                                 \
	X(CARRIED, "carried")                                                         \
	X(LOST, "lost")                                                               \
	X(THRESHOLD, "threshold")                                                     \
	X(KEPT, "kept") /* A threshold that the histograms alone would have moved. */ \
	X(NEW_TYPE, "new-type")                                                       \
	X(NOT_ACCEPTED, "not-accepted")                                               \
	X(NOTE, "note")

enum change_kind {
#define X(id, name) CHANGE_##id,
	CHANGE_KINDS(X)
#undef X
};

struct change {
	enum change_kind kind;
	char *type; // The name of the type that it concerns, or NULL.
	char *text;
	int64_t old_ns, new_ns; // Thresholds, or -1.
};

typedef VEC(struct change) change_vec;

const char *change_kind_name(enum change_kind kind);
struct change *changes_add(change_vec *changes, enum change_kind kind, const char *type,
			   const char *format, ...) PRINTF(4);
void changes_free(change_vec *changes);
