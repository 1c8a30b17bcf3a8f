// SPDX-License-Identifier: GPL-2.0-or-later
// Makes translated code note the addresses that it uses, and tell the PMU as each block ends.
#pragma once
#include "tool.h"

void instrument_start(void);
IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
		 const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
		 IRType host_word);
