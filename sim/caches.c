// SPDX-License-Identifier: GPL-2.0-or-later
#include "caches.h"

enum {
	L2_SETS = 1024, // 512 KiB
	L2_WAYS = 8,
	LLC_SETS = 8192, // 8 MiB
	LLC_WAYS = 16,
	TLB_SETS = 512,
	TLB_WAYS = 4,
	PAGE_BITS = 12,
	REGION_PAGES = 1 << 18,
	REGIONS = 1 << 17, // They cover the 47 bits of user space.
};

Addr caches_l1[L1_SETS][L1_WAYS] __attribute__((aligned(64)));
static Addr l2[L2_SETS][L2_WAYS] __attribute__((aligned(64)));
static Addr llc[LLC_SETS][LLC_WAYS] __attribute__((aligned(64)));
static Addr tlb[TLB_SETS][TLB_WAYS] __attribute__((aligned(64)));
static uint8_t *touched[REGIONS]; // A bit for each page.

// Says whether the tag was there, and makes it the most recent, at the cost of the least.
ALWAYS_INLINE bool hits(Addr *set, unsigned ways, Addr tag)
{
	Addr moving = tag;
#pragma GCC unroll 16
	for (unsigned way = 0; way < ways; way++) {
		Addr found = set[way];
		set[way] = moving;
		if (found == tag)
			return true;
		moving = found;
	}
	return false;
}

static bool is_first_touch(Addr page)
{
	uint8_t **region = &touched[page / REGION_PAGES % REGIONS];
	if (!*region)
		*region = VG_(calloc)("touched", REGION_PAGES / 8, 1);
	uint8_t *byte = &(*region)[page % REGION_PAGES / 8], bit = 1 << (page % 8);
	bool is_first = !(*byte & bit);
	*byte |= bit;
	return is_first;
}

unsigned caches_search(Addr line)
{
	// A line in L1 was used lately, so its page is taken to be in the TLB.
	if (hits(caches_l1[line % L1_SETS], L1_WAYS, line))
		return 0;
	unsigned missed = MISSED_L1;
	if (!hits(l2[line % L2_SETS], L2_WAYS, line))
		missed |= MISSED_L2 | (hits(llc[line % LLC_SETS], LLC_WAYS, line) ? 0 : MISSED_LLC);
	Addr page = line >> (PAGE_BITS - LINE_BITS);
	if (!hits(tlb[page % TLB_SETS], TLB_WAYS, page))
		missed |= MISSED_TLB | (is_first_touch(page) ? MISSED_PAGE : 0);
	return missed;
}

static void evict(Addr *set, unsigned ways, Addr first, Addr end)
{
	for (unsigned way = 0; way < ways; way++)
		if (set[way] >= first && set[way] < end)
			set[way] = 0;
}

void caches_forget(Addr start, SizeT size)
{
	Addr first = VG_PGROUNDUP(start) >> PAGE_BITS,
	     end = VG_PGROUNDUP(start + size) >> PAGE_BITS;
	for (Addr page = first; page < end; page++) {
		uint8_t *region = touched[page / REGION_PAGES % REGIONS];
		if (region)
			region[page % REGION_PAGES / 8] &= ~(1 << (page % 8));
		else
			page |= REGION_PAGES - 1;
	}
	// A hit in either of these would hide the next fault.
	for (unsigned set = 0; set < TLB_SETS; set++)
		evict(tlb[set], TLB_WAYS, first, end);
	for (unsigned set = 0; set < L1_SETS; set++)
		evict(caches_l1[set], L1_WAYS, first << (PAGE_BITS - LINE_BITS),
		      end << (PAGE_BITS - LINE_BITS));
}
