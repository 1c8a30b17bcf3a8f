// The options by which `run` and `attach` tell other programs what they see.
#pragma once
#include <argp.h>

// For a parser whose first child input is a zeroed struct outlets.
extern const struct argp_child outlet_children[];
