// SPDX-License-Identifier: GPL-2.0-or-later
// The model of memory: three levels of data cache, a TLB, and which pages have been touched.
// The threads of a process share it, as if they took turns on one core.
#pragma once
#include "tool.h"

#define CACHE_EVENTS (EVENT_BIT(SIM_PAGE_FAULTS + 1) - EVENT_BIT(SIM_L1_LOAD_MISSES))

enum { LINE_BITS = 6 };

// How far an access had to go.
enum {
	MISSED_L1 = 1,
	MISSED_L2 = 2,
	MISSED_LLC = 4,
	MISSED_TLB = 8,
	MISSED_PAGE = 16,
	MISSED_COMBINATIONS = 32,
};

// For each line, the MISSED_ flags of the caches that hold it, so that no set has to be searched.
// Lines that lie a multiple of 4 GiB apart share an entry.
extern uint8_t caches_holding[1 << (32 - LINE_BITS)];

// A hit changes nothing, since each set replaces its oldest line.
ALWAYS_INLINE bool caches_hit(Addr address)
{
	return caches_holding[(uint32_t)address >> LINE_BITS] & MISSED_L1;
}

// For an access that is no hit. Returns MISSED_ flags.
unsigned caches_miss(Addr address);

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
