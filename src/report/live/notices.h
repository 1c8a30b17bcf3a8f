// Says each problem on standard error, in a line or two.
#pragma once
#include "guard/watch/sink.h"

extern const struct sink_ops notices_sink; // It has no options.
