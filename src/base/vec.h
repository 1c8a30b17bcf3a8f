// Growable arrays. A zeroed one is empty. Growing moves the items, so keep indexes, not pointers.
#pragma once
#include "base/memory.h"

#include <string.h>

#define VEC(type)                        \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

typedef VEC(uint8_t) byte_vec;
typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;

// The items come first in a VEC, so the cleanup of a plain pointer serves.
#define AUTO_VEC AUTO_FREE

#define VEC_EACH(item, vec)                                    \
	for (__typeof__(*(vec)->items) *(item) = (vec)->items; \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

// Appends n zeroed items, and returns the first.
#define vec_extend(vec, n)                                                                  \
	({                                                                                  \
		__typeof__(vec) vec_ = (vec);                                               \
		size_t n_ = (n), size_ = sizeof(__typeof__(*vec_->items));                  \
		if (!vec_->items || vec_->count + n_ > vec_->capacity) {                    \
			vec_->capacity = MAX(vec_->count + n_, vec_->capacity * 3 / 2 + 4); \
			vec_->items = xreallocarray(vec_->items, vec_->capacity, size_);    \
		}                                                                           \
		memset(vec_->items + vec_->count, 0, n_ * size_);                           \
		vec_->count += n_;                                                          \
		vec_->items + vec_->count - n_;                                             \
	})

#define vec_push(vec, ...)                                            \
	({                                                            \
		__typeof__(*(vec)->items) item_ = __VA_ARGS__;        \
		__typeof__((vec)->items) place_ = vec_extend(vec, 1); \
		*place_ = item_;                                      \
		place_;                                               \
	})

// Drops the items for which the condition is false. It is tested once for each, in order, with
// `item` pointing at that one.
#define vec_keep_if(item, vec, condition)                        \
	do {                                                     \
		size_t kept_ = 0;                                \
		VEC_EACH(item, vec)                              \
			if (condition)                           \
				(vec)->items[kept_++] = *(item); \
		(vec)->count = kept_;                            \
	} while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define vec_sort(vec, compare)                                                                   \
	((vec)->count                                                                            \
		 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare) \
		 : (void)0)

#define vec_free(vec) (free((vec)->items), (void)memset(vec, 0, sizeof(*(vec))))

typedef VEC(const char *) text_vec; // It borrows its strings.
typedef VEC(char *) string_vec;	    // It owns its strings.
void strings_free(string_vec *strings);
#define AUTO_STRINGS CLEANUP(strings_free)

int compare_u32(const void *a, const void *b);
int compare_u64(const void *a, const void *b);

// Sorted arrays without repeats serve as sets.
void u32_vec_make_set(u32_vec *vec);
void u64_vec_make_set(u64_vec *vec);
bool u32_set_has(const u32_vec *set, uint32_t value);
bool u64_set_has(const u64_vec *set, uint64_t value);

// How many of the items start at or before key. Each item begins with a uint64_t, in rising order.
size_t count_up_to(const void *items, size_t count, size_t size, uint64_t key);
#define vec_count_up_to(vec, key) \
	count_up_to((vec)->items, (vec)->count, sizeof(*(vec)->items), key)
// The last of those, or NULL.
#define vec_find_floor(vec, key)                           \
	({                                                 \
		size_t count_ = vec_count_up_to(vec, key); \
		count_ ? &(vec)->items[count_ - 1] : NULL; \
	})
