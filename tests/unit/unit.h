// cmocka, with the headers that it expects to come first.
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#include <string.h>

#define MS NS_PER_MS
#define TEST(name) cmocka_unit_test(name)
#define RUN_TESTS(...)                                             \
	int main(void)                                             \
	{                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
		return cmocka_run_group_tests(tests, NULL, NULL);  \
	}

// Stands for two arguments: the bytes, and how many there are.
#define BYTES(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ })

// cmocka's own failures do not say that they never return, which misleads the static analyser.
#define require(condition)                                   \
	do {                                                 \
		if (!(condition)) {                          \
			fail_msg("%s is false", #condition); \
			abort();                             \
		}                                            \
	} while (0)

static inline void assert_succeeds(struct error *err)
{
	if (err) {
		fail_msg("%s", err->message);
		abort();
	}
}

static inline void assert_fails_with(struct error *err, const char *words)
{
	require(err);
	if (!strstr(err->message, words))
		fail_msg("\"%s\" lacks \"%s\"", err->message, words);
	error_free(err);
}
