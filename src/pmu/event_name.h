// The many ways to write one event: "cycles:u", "cpu_core/cycles/u", "skl::INST_RETIRED:ANY_P".
#pragma once
#include "pmu/count.h"

enum privilege { PRIVILEGE_ALL, PRIVILEGE_USER, PRIVILEGE_KERNEL, PRIVILEGES };

struct event_name {
	char pmu[32];  // Empty if none is named.
	char name[96]; // As written, without the PMU and the modifiers.
	char key[96];  // The name in lower case, with "-" for each of "_.:".
	char modifiers[12];
	enum privilege privilege;
};

// Parts that are too long to be those of any known event are cut short.
struct event_name event_name_of(const char *event);
// Whatever their modifiers: "cpu/branch-instructions/u" is the same as "branches".
bool event_name_is_same(const char *a, const char *b);
// For a saved count, which has only its name to tell by.
enum count_source event_name_source(const char *event);
