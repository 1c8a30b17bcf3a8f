#include "binary/runtime/reader.h"

static bool recognises(const struct image *image)
{
	return false;
}

static struct error *open_runtime(struct runtime *runtime)
{
	return error_new("not written");
}

const struct runtime_reader perf_map_reader = { "a JIT", recognises, open_runtime };
