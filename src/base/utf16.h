// Text as PowerShell and some spreadsheets save it.
#pragma once
#include <stdbool.h>
#include <stdio.h>

// If `raw` starts as UTF-16 does, a stream of the same text in UTF-8, whose reads fail with EILSEQ
// where that is damaged. Otherwise NULL, and nothing of `raw` has been used up.
FILE *utf16_open(FILE *raw, bool closes_raw);
// If the text starts with UTF-16's byte order mark, a copy in UTF-8 that is the caller's, and ends
// where the text is damaged. Otherwise NULL, and *size is left alone.
char *utf16_convert(const char *text, size_t *size);
