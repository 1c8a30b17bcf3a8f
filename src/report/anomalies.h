// The findings of `detect watch`.
#pragma once
#include "base/json.h"

#include <stdio.h>

// These take an array of at least one.
void anomalies_print_text(const json_t *anomalies, FILE *out);
void anomalies_print_json(const json_t *anomalies, FILE *out);

// Printable phrases for parts of a finding. They are the caller's.
char *anomaly_describe_moves(const json_t *moved);
char *anomaly_describe_stack(const json_t *stack);
