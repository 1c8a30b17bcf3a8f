// The names by which scripts know V8's own functions.
#pragma once
#include "binary/runtime/v8/heap.h"

// The global that has the function as a method, or whose prototype has: "JSON" for stringify, and
// "Array" for sort. Empty if there is none. It is a search, so the answer should be kept.
const char *v8_builtin_owner(const struct v8_heap *heap, uint64_t function);
