// Jansson, with our conventions for text, times and unknown numbers.
#pragma once
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

#include <jansson.h>
#include <math.h>

#define AUTO_JSON CLEANUP(json_decrefp)

// Any bytes become a valid string, and NULL becomes null.
static inline json_t *json_text(const char *text)
{
	AUTO_FREE char *printable = text ? text_printable(text) : NULL;
	return printable ? json_string(printable) : json_null();
}

static inline json_t *json_texts(const string_vec *texts)
{
	json_t *list = json_array();
	VEC_EACH(text, texts)
		json_array_append_new(list, json_text(*text));
	return list;
}

// Milliseconds. A negative time is unknown, and becomes null.
static inline json_t *json_ms(int64_t ns)
{
	return ns < 0 ? json_null() : json_real((double)ns / NS_PER_MS);
}

// Enough digits for any time in nanoseconds, and few enough that 0.1 is written so.
#define JSON_DIGITS JSON_REAL_PRECISION(15)

// A whole number is written with no fraction, and one that is unknown (NAN) as null.
static inline json_t *json_number_or_null(double number)
{
	if (!isfinite(number))
		return json_null();
	bool is_whole = number == floor(number) && fabs(number) < 0x1p63;
	return is_whole ? json_integer((json_int_t)number) : json_real(number);
}

// One line of JSON Lines.
static inline void json_print_line(const json_t *line, FILE *out)
{
	json_dumpf(line, out, JSON_COMPACT | JSON_DIGITS);
	fputc('\n', out);
}

// The same, for a line that is needed no more.
static inline void json_print_new(json_t *line, FILE *out)
{
	json_print_line(line, out);
	json_decref(line);
}

// NAN unless it is there, and a number.
static inline double json_number_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return json_is_number(value) ? json_number_value(value) : NAN;
}

// For an object with too many members to follow in json_pack's format.
struct json_member {
	const char *key;
	json_t *value;
};

json_t *json_object_of(const struct json_member *members, size_t count); // Takes the values.
#define JSON_OBJECT_OF(members) json_object_of(members, LENGTH(members))

// Reads a file that people may have edited. `kind` says what it should be, such as "profile".
MUST_CHECK struct error *json_parse_file(const char *text, size_t size, const char *kind,
					 json_t **out);
