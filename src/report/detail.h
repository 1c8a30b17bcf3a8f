// One incident in full, for people.
#pragma once
#include "report/format.h"

void detail_print(struct report *report, const struct incident *incident);
