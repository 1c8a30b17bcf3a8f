// What an audit holds for: a CPU model, its microcode, a kernel, and the simulated PMU's settings.
#pragma once
#include "base/json.h"
#include "pmu/simulation.h"

// As an audit's file has it. `simulation` is as in a meter_request. The result is the caller's.
json_t *machine_identify(const struct simulation *simulation);
