// A model as versioned JSON.
#pragma once
#include "counters/detect/model.h"

#define MODEL_VERSION 1
MUST_CHECK struct error *model_parse(const char *text, size_t size, struct model **out);
MUST_CHECK struct error *model_load(const char *path, struct model **out);
char *model_format(const struct model *model); // The text is the caller's.
