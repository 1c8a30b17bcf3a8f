// Jansson, with the project's habits.
#pragma once
#include "base/text.h"

#include <jansson.h>

#define AUTO_JSON __attribute__((cleanup(json_decrefp)))

// Any bytes become a valid string, and NULL becomes null.
static inline json_t *json_text(const char *text)
{
	AUTO_FREE char *printable = text ? text_printable(text) : NULL;
	return printable ? json_string(printable) : json_null();
}

// Milliseconds. A negative time is unknown, and becomes null.
static inline json_t *json_ms(int64_t ns)
{
	return ns < 0 ? json_null() : json_real((double)ns / NS_PER_MS);
}

// Enough digits for any time in nanoseconds, and few enough that 0.1 is written so.
#define JSON_DIGITS JSON_REAL_PRECISION(15)
