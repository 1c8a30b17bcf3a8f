#include "base/vec.h"

void strings_free(string_vec *strings)
{
	VEC_EACH(string, strings)
		free(*string);
	vec_free(strings);
}

int compare_u32(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void u32_vec_make_set(u32_vec *vec)
{
	vec_sort(vec, compare_u32);
	vec_keep_if(item, vec, item == vec->items || *item != item[-1]);
}

void u64_vec_make_set(u64_vec *vec)
{
	vec_sort(vec, compare_u64);
	vec_keep_if(item, vec, item == vec->items || *item != item[-1]);
}

bool u32_set_has(const u32_vec *set, uint32_t value)
{
	return set->count && bsearch(&value, set->items, set->count, sizeof(value), compare_u32);
}

bool u64_set_has(const u64_vec *set, uint64_t value)
{
	size_t count = vec_count_up_to(set, value);
	return count && set->items[count - 1] == value;
}

size_t count_up_to(const void *items, size_t count, size_t size, uint64_t key)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * size) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
