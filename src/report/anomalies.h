// The findings of `detect watch`.
#pragma once
#include "base/json.h"
#include "store/database.h"

#include <stdio.h>

// These print nothing for a store that has none, and add to *count how many it has.
MUST_CHECK struct error *anomalies_print_text(const struct store *store, FILE *out, size_t *count);
MUST_CHECK struct error *anomalies_print_json(const struct store *store, FILE *out, size_t *count);

// Printable phrases for parts of a finding. They are the caller's.
char *anomaly_describe_moves(const json_t *moved);
char *anomaly_describe_stack(const json_t *stack);
