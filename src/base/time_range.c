#include "base/time_range.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

enum { MINUTE_S = 60, HOUR_S = 60 * MINUTE_S, DAY_S = 24 * HOUR_S };
// Years beyond what nanoseconds can hold become this many seconds, either side of 1970.
#define FURTHEST_S (INT64_MAX / NS_PER_S - DAY_S)

static bool skip(const char **at, const char *any_of)
{
	bool is_there = **at && strchr(any_of, **at);
	*at += is_there;
	return is_there;
}

static bool read_digits(const char **at, int count, int most, int *out)
{
	for (*out = 0; count--; ++*at) {
		if (!isdigit((unsigned char)**at))
			return false;
		*out = *out * 10 + **at - '0';
	}
	return *out <= most;
}

static bool read_date(const char **at, int64_t *seconds)
{
	int year, month, day;
	if (!read_digits(at, 4, 9999, &year) || !skip(at, "-") || !read_digits(at, 2, 12, &month) ||
	    !skip(at, "-") || !read_digits(at, 2, 31, &day))
		return false;
	struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
	*seconds = timegm(&date);
	return date.tm_mon == month - 1; // timegm carries 30 February into March.
}

static bool read_clock(const char **at, int64_t *seconds, int64_t *fraction_ns)
{
	int hour, minute, second = 0;
	if (!read_digits(at, 2, 23, &hour) || !skip(at, ":") || !read_digits(at, 2, 59, &minute) ||
	    (skip(at, ":") && !read_digits(at, 2, 60, &second)))
		return false;
	*seconds += hour * HOUR_S + minute * MINUTE_S + second;
	if (skip(at, ".,"))
		for (int64_t place = NS_PER_S / 10; isdigit((unsigned char)**at); place /= 10)
			*fraction_ns += place * (*(*at)++ - '0');
	return true;
}

static bool read_zone(const char *at, int64_t *seconds)
{
	skip(&at, " ");
	if (!*at || strcasecmp(at, "Z") == 0 || strcasecmp(at, "UTC") == 0)
		return true;
	int sign = *at == '-' ? -1 : 1, hour, minute = 0;
	if (!skip(&at, "+-") || !read_digits(&at, 2, 23, &hour) ||
	    ((skip(&at, ":") || *at) && !read_digits(&at, 2, 59, &minute)))
		return false;
	*seconds -= (int64_t)sign * (hour * HOUR_S + minute * MINUTE_S);
	return !*at;
}

static bool parse_calendar(const char *at, struct time_range *out)
{
	int64_t seconds, fraction_ns = 0;
	if (!read_date(&at, &seconds))
		return false;
	bool has_clock = *at;
	if (has_clock && !(skip(&at, "Tt ") && read_clock(&at, &seconds, &fraction_ns) &&
			   read_zone(at, &seconds)))
		return false;
	out->first_ns = MIN(MAX(seconds, -FURTHEST_S), FURTHEST_S) * NS_PER_S + fraction_ns;
	out->last_ns = out->first_ns + (has_clock ? 0 : DAY_S * NS_PER_S - 1);
	return true;
}

// In seconds, or 0. A unit may be cut short, so "m" is minutes and "ms" is nothing.
static int read_unit(const char **at)
{
	static const struct {
		const char *name;
		int seconds;
	} units[] = { { "seconds", 1 },	    { "secs", 1 },	   { "minutes", MINUTE_S },
		      { "mins", MINUTE_S }, { "hours", HOUR_S },   { "hrs", HOUR_S },
		      { "days", DAY_S },    { "weeks", 7 * DAY_S } };
	size_t length = strspn(*at, "abcdefghijklmnopqrstuvwxyz");
	for (size_t i = 0; length && i < LENGTH(units); i++) {
		if (strncmp(*at, units[i].name, length) == 0) {
			*at += length;
			return units[i].seconds;
		}
	}
	return 0;
}

static bool parse_span(const char *at, double *seconds)
{
	skip(&at, "-");
	do {
		char *end;
		double number = strtod(at, &end);
		if (!isdigit((unsigned char)*at) || end != at + strspn(at, "0123456789."))
			return false;
		at = end + strspn(end, " ");
		int unit = read_unit(&at);
		if (!unit)
			return false;
		*seconds += number * unit;
		at += strspn(at, " ");
	} while (*at && strcmp(at, "ago") != 0);
	return true;
}

bool time_range_parse(const char *text, int64_t now_ns, struct time_range *out)
{
	double seconds = 0;
	if (strcmp(text, "now") != 0 && !parse_span(text, &seconds))
		return parse_calendar(text, out);
	int64_t longest_s = FURTHEST_S;
	out->first_ns = out->last_ns =
		now_ns - (int64_t)(MIN(seconds, (double)longest_s) * NS_PER_S);
	return true;
}
