// The parts of a page. Each has its counterpart in page/.
#pragma once
#include "model/profile/profile.h"
#include "report/html/page.h"
#include "report/input/inputs.h"

// A store that fails is passed to inputs_skip.
void page_add_incidents(struct page *page, struct report *report, const struct filter *filter);
// `top` is how many functions to list, or 0 for the default.
void page_add_recording(struct page *page, struct recording *recording, size_t top);
void page_add_profile(struct page *page, const struct profile *profile);

// Whether the file is for document_add, and so neither a store nor perf.data. "-" is standard
// input. Nothing is used up.
bool document_is_json(const char *path);
MUST_CHECK struct error *document_add(struct page *page, const char *path);
// The text is UTF-8, and a NUL follows it.
MUST_CHECK struct error *document_add_text(struct page *page, const char *text, size_t size);
