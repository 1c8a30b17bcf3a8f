// Small conveniences that the agent may use too: none of them calls a function.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF(format_arg) __attribute__((format(printf, format_arg, (format_arg) + 1)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

// Each argument is evaluated once: it may be a call, or memory that another process writes.
#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)
#define CHOOSE(a, wins, b, unique) CHOOSE_NAMED(a, wins, b, unique)
#define CHOOSE_NAMED(a, wins, b, unique)                                                \
	({                                                                              \
		typeof((a) + (b)) first_##unique = (a), second_##unique = (b);          \
		first_##unique wins second_##unique ? first_##unique : second_##unique; \
	})

// These evaluate their arguments twice.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ROUND_DOWN(value, step) ((value) / (step) * (step))
#define ROUND_UP(value, step) (((value) + (step)-1) / (step) * (step))

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

// Folds value into a running hash. Quick and well spread, but no defence against an adversary.
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}

static inline uint64_t hash_mix_text(uint64_t hash, const char *text)
{
	for (; *text; text++)
		hash = hash_mix(hash, (uint8_t)*text);
	return hash_mix(hash, 1 << 8);
}
