// A man page, as scdoc.
#pragma once
#include "outline.h"

// The prose begins with its DESCRIPTION. NAME and SYNOPSIS go before that, and COMMANDS, OPTIONS
// and EXIT STATUS after it. @DOCDIR@ in the prose stands for doc_folder.
void scdoc_print_page(const struct outline *outline, const char *prose, const char *doc_folder);
