// `audit events`, and the options that it shares with `audit`.
#pragma once
#include <argp.h>
#include <stdbool.h>

int audit_events_run(int argc, char **argv);
// -e may come several times. *list starts as NULL, and is the caller's.
void audit_add_events(char **list, const char *more);
bool audit_parse_format(struct argp_state *state, const char *format); // Whether it is JSON.
