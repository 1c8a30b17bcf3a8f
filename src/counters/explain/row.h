// One line of `perf stat` output, taken apart but not yet understood.
#pragma once
#include "base/error.h"

enum row_form { ROW_TEXT, ROW_SEPARATED, ROW_JSON };

struct saved_row {
	enum row_form form;
	double time_s;	// NAN unless it belongs to an interval.
	char part[64];	// The CPU, core or thread that it covers, or empty.
	char value[64]; // A number, "<not counted>" or "<not supported>".
	char unit[32];
	char event[512];
	double running_share;
	double mean_error;	  // Of the mean of several runs, as a share of it; or NAN.
	bool is_surely_from_perf; // A program's own output would not look so by chance.
};

// Each says whether the line is a row of that form.
bool row_from_text(const char *line, struct saved_row *out);
bool row_from_separated(const char *line, struct saved_row *out); // perf stat -x
// A row of -x that is whole but for its count, which may be any text.
bool row_from_miscounted(const char *line, struct saved_row *out);
bool row_from_json(const char *line, struct saved_row *out);

bool row_is_absent(const char *value); // perf has no count to give.
bool row_is_unit(const char *word);
bool row_is_group_of_cpus(const char *part); // Such as S0-D0-C1. How many there are follows it.
