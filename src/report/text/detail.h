// One incident in full, for people.
#pragma once
#include "report/format.h"

// As the worst of its group.
void detail_print(struct report *report, const struct incident *incident, uint32_t host_number);
// With every frame and its offset. It names no file that was waited on, unless `blocked_on` does.
void detail_print_evidence(struct report *report, const struct incident *incident,
			   const char *blocked_on);
