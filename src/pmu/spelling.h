// The syntax of a list of events, apart from what any name in it means.
#pragma once
#include "base/error.h"
#include "base/vec.h"

enum { MAX_EVENTS = 1024 }; // In one list.

struct listed_event {
	char *text;	       // With its own modifiers.
	char *group_modifiers; // What followed the closing brace and its colon, or NULL.
	bool joins_previous;   // It is in a group, and not the first.
	bool is_in_group;
};

typedef VEC(struct listed_event) spelling_vec;
void spellings_free(spelling_vec *spellings);
#define AUTO_SPELLINGS CLEANUP(spellings_free)

// Appends the events of a list such as "cycles,{cpu/event=1,inv/,branches}:u", even on failure.
MUST_CHECK struct error *spelling_split(const char *list, spelling_vec *out);
// Whether the list names just one event, without a wildcard.
bool spelling_is_single(const char *list);
// Whether all of the text is one unsigned number.
bool spelling_number(const char *text, int base, uint64_t *out);
// Gives err a hint, if any of the names is near the misspelt one, and returns it.
MUST_CHECK struct error *spelling_suggest(struct error *err, const char *misspelt,
					  const string_vec *names) __attribute__((returns_nonnull));
