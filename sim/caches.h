// SPDX-License-Identifier: GPL-2.0-or-later
// The model of memory: three levels of data cache, a TLB, and which pages have been touched.
// The threads of a process share it, as if they took turns on one core.
#pragma once
#include "tool.h"

#define CACHE_EVENTS (EVENT_BIT(SIM_PAGE_FAULTS + 1) - EVENT_BIT(SIM_L1_LOAD_MISSES))

enum { LINE_BITS = 6, L1_SETS = 64, L1_WAYS = 8 };

// How far an access had to go.
enum {
	MISSED_L1 = 1,
	MISSED_L2 = 2,
	MISSED_LLC = 4,
	MISSED_TLB = 8,
	MISSED_PAGE = 16,
};

extern Addr caches_l1[L1_SETS][L1_WAYS]; // In each set, the most recent line comes first.

unsigned caches_search(Addr line);

// Whether the access would hit, and change nothing.
ALWAYS_INLINE bool caches_is_latest(Addr address)
{
	Addr line = address >> LINE_BITS;
	return caches_l1[line % L1_SETS][0] == line;
}

// Returns MISSED_ flags.
ALWAYS_INLINE unsigned caches_access(Addr address)
{
	return caches_is_latest(address) ? 0 : caches_search(address >> LINE_BITS);
}

ALWAYS_INLINE event_set caches_events(unsigned missed, bool is_store)
{
	event_set events = 0;
	if (missed & MISSED_L1)
		events |= EVENT_BIT(is_store ? SIM_L1_STORE_MISSES : SIM_L1_LOAD_MISSES);
	if (missed & MISSED_L2)
		events |= EVENT_BIT(SIM_L2_MISSES) | (is_store ? 0 : EVENT_BIT(SIM_LLC_LOADS));
	if (missed & MISSED_LLC)
		events |=
			EVENT_BIT(SIM_LLC_MISSES) | (is_store ? 0 : EVENT_BIT(SIM_LLC_LOAD_MISSES));
	if (missed & MISSED_TLB)
		events |= EVENT_BIT(is_store ? SIM_TLB_STORE_MISSES : SIM_TLB_LOAD_MISSES);
	if (missed & MISSED_PAGE)
		events |= EVENT_BIT(SIM_PAGE_FAULTS);
	return events;
}

// The whole pages in this range were given back, so each will fault again.
void caches_forget(Addr start, SizeT size);
