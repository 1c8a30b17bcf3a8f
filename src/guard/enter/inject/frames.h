// The unwind tables of a file that has gained trampolines. Debuggers read only one .eh_frame, and
// it has no room to grow, so both tables are written anew at another address.
#pragma once
#include "arch/trampoline.h"
#include "guard/enter/inject/copy.h"

// Puts .eh_frame and .eh_frame_hdr, with rules for the code added, in the copy's newest segment.
MUST_CHECK struct error *frames_rewrite(struct copy *copy, const struct arch_trampolines *code);
