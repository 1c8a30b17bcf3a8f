// Reports as web pages. docs/html.md describes them.
#pragma once
#include "report/format.h"
#include "revise/diff.h"

// The request's form is not used and may be NULL, and its paths may also name JSON. On failure
// nothing is written.
MUST_CHECK struct error *html_write_report(const struct report_request *request, FILE *out);
void html_write_diff(const struct diff *diff, FILE *out);
