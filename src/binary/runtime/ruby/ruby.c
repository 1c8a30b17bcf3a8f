#include "binary/runtime/reader.h"

static bool recognises(const struct image *image)
{
	return false;
}

static struct error *open_runtime(struct runtime *runtime)
{
	return error_new("not written");
}

const struct runtime_reader ruby_reader = { "Ruby", recognises, open_runtime };
