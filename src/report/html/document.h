// The JSON that a page can show: a profile, a saved audit, or what a command printed.
#pragma once
#include "base/error.h"
#include "report/html/page.h"

// Whether the file is for document_add, and so neither a store nor perf.data. "-" is standard
// input. Nothing is used up.
bool document_is_json(const char *path);
MUST_CHECK struct error *document_add(struct page *page, const char *path);
// The text is UTF-8, and a NUL follows it.
MUST_CHECK struct error *document_add_text(struct page *page, const char *text, size_t size);
