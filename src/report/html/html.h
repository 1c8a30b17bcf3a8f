// Reports as web pages. docs/html.md describes them.
#pragma once
#include "guard/revise/diff.h"
#include "report/options.h"

// As report_write, but the options' format is not used, and its paths may also name JSON.
MUST_CHECK struct error *html_write_report(const struct report_options *options, FILE *out);
void html_write_diff(const struct diff *diff, FILE *out);
