// Text as PowerShell and some spreadsheets save it.
#pragma once
#include <stdbool.h>
#include <stdio.h>

// If `raw` starts as UTF-16 does, a stream of the same text in UTF-8, whose reads fail with EILSEQ
// where that is damaged. Otherwise NULL, and nothing of `raw` has been used up.
FILE *utf16_open(FILE *raw, bool closes_raw);
