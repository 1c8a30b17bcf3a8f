// Any bytes as JSON for a page. Whatever they hold, they may not open or close an element.
#include "fuzz.h"
#include "report/html/parts.h"

#include <string.h>

static size_t occurrences(const char *text, const char *part)
{
	size_t count = 0;
	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

// Each part brings two: those of its own tags.
static size_t other_brackets(const struct page *page)
{
	AUTO_FREE char *html = NULL;
	size_t size;
	FILE *out = open_memstream(&html, &size);
	page_write(page, out);
	fclose(out);
	return occurrences(html, "<") - 2 * occurrences(html, "<script type=");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = memcpy(xcalloc(size + 1, 1), data, size);
	CLEANUP(page_free) struct page blank = { 0 }, page = { 0 };
	if (!error_discard(document_add_text(&page, text, size)))
		PROMISE(other_brackets(&page) == other_brackets(&blank));
	return 0;
}
