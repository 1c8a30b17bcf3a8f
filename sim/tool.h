// SPDX-License-Identifier: GPL-2.0-or-later
// What every file of the tool needs. There is no libc here: Valgrind's core stands in for it.
#pragma once
#include "base/macros.h"
#undef LIKELY // Valgrind has its own.
#undef UNLIKELY

#include "pmu/simulator_wire.h"

#include <pub_tool_basics.h>

#include <pub_tool_libcassert.h>
#include <pub_tool_libcbase.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vki.h>
#include <pub_tool_vkiscnums.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef uint32_t event_set; // Of EVENT_BITs.

extern struct wire_settings settings;

// The core has these, and leaves them out of the headers for tools.
extern Int VG_(safe_fd)(Int fd);
extern Int VG_(fcntl)(Int fd, Int command, Addr argument);
extern Int VG_(sigtimedwait_zero)(const vki_sigset_t *signals, vki_siginfo_t *info);
