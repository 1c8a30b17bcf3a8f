// What stores hold, for someone whose filter matched none of it.
#pragma once
#include "report/input/inputs.h"

// Lines that give their times, types, causes, culprits and hosts.
void inventory_print(struct report *filtered, FILE *out);
