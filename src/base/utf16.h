// Text as PowerShell and some spreadsheets save it.
#pragma once
#include "base/error.h"

#include <stddef.h>

// What to say of a file that has a NUL byte.
#define NOT_TEXT "is not text, or is UTF-16 without a byte order mark"

// Leaves *text and *size describing UTF-8 with no byte order mark. If that took a conversion, *text
// lies in *copy, which is the caller's even on failure.
MUST_CHECK struct error *utf16_decode(const char **text, size_t *size, char **copy);
