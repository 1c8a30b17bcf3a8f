// The terminal's side of `top`: keys, colours and the clock.
#pragma once
#include "base/error.h"

// Shows the store until the user quits. Standard input and output must be a terminal.
MUST_CHECK struct error *screen_show(const char *store_path);
