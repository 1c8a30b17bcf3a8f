// What a format does, and the report that it writes into.
#pragma once
#include "base/json.h"
#include "model/recording.h"
#include "model/store/reader.h"
#include "report/input/hosts.h"
#include "report/input/namer.h"

#include <stdio.h>

struct inputs;
struct problems;

struct report {
	struct inputs *inputs;
	FILE *out;
	struct error *failure; // Of a write that went past the stream, to its descriptor.
	bool is_coloured;
	bool has_told_levels; // Of --requests.
	struct namer namer;
	struct store_totals totals;
	struct hosts hosts;
	struct problems *problems; // While the pipeline runs.
	uint64_t filtered_out;
	struct run_origin origin; // Of the current incident.
	int64_t waits_for;	  // The id of the incident that the current one waited for, or 0.
	size_t top;		  // How many hot functions to show, or 0 for the format's default.
	void *state;		  // The format's own.
};

// The escape code that starts or ends a style, or "" where there is no colour.
#define BOLD(report) ((report)->is_coloured ? "\033[1m" : "")
#define ALARMING(report) ((report)->is_coloured ? "\033[1;31m" : "")
#define PLAIN(report) ((report)->is_coloured ? "\033[0m" : "")

// It has either `add`, for each incident, or `print_problems`. The rest may be NULL.
struct format {
	const char *name;
	void (*start)(struct report *report);
	void (*add)(struct report *report, struct incident **incident); // May take it.
	void (*print_problems)(struct report *report, struct problems *problems);
	void (*finish)(struct report *report);
	void (*print_recordings)(struct report *report, const recording_vec *recordings);
	void (*print_anomalies)(const json_t *anomalies, FILE *out);
	bool needs_only_culprits; // It spares the time that decoding all the evidence takes.
	bool is_binary;
	bool lacks_provenance; // It has no place to say that samples were lost or simulated.
};

extern const struct format text_format, json_format, folded_format, svg_format, csv_format,
	pprof_format, trace_format;
