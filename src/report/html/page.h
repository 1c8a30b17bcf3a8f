// One self-contained HTML file: data as JSON Lines, and the script that draws them.
#pragma once
#include "base/json.h"
#include "base/vec.h"

#include <stdio.h>

// A zeroed one is empty.
struct page {
	VEC(struct part *) parts;
};

void page_free(struct page *page); // What it holds.

// Starts a part, of a kind that page/main.js knows. Its lines go to the page's stream.
FILE *page_start_part(struct page *page, const char *kind);
void page_write(const struct page *page, FILE *out);
