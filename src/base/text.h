// Text for people.
#pragma once
#include "base/macros.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A copy that is valid UTF-8 and cannot steer a terminal: anything else becomes \xNN.
char *text_printable(const char *text);
const char *text_base_name(const char *path);
bool text_starts_with(const char *text, const char *prefix);
char *text_to_lower(char *text);	 // In place.
const char *text_plural(uint64_t count); // "s" or ""

// Adds to a list, which starts as NULL and is the caller's.
void text_append(char **text, const char *separator, const char *more);
// Which of the words the text is, or -1. Those that are NULL are passed over.
int text_index(const char *text, const char *const *words, size_t count,
	       int (*compare)(const char *, const char *));
#define TEXT_INDEX(text, words) text_index(text, words, LENGTH(words), strcmp)
#define TEXT_INDEX_ANY_CASE(text, words) text_index(text, words, LENGTH(words), strcasecmp)

// Prints a variadic function's arguments into an array. `format` is its last named parameter.
#define FORMAT_INTO(array, format)                             \
	do {                                                   \
		va_list args;                                  \
		va_start(args, format);                        \
		vsnprintf(array, sizeof(array), format, args); \
		va_end(args);                                  \
	} while (0)

// Returned by value, so that a call can stand in an argument list.
struct short_text {
	char text[32];
};
struct short_text text_duration(double ns);   // "275 ms", "4.2 us"
struct short_text text_count(uint64_t count); // "1,234,567"
struct short_text text_time(int64_t unix_ns); // RFC 3339, UTC, to the microsecond
#define DURATION(ns) (text_duration(ns).text)
#define COUNT(count) (text_count(count).text)
