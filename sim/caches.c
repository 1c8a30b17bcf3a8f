// SPDX-License-Identifier: GPL-2.0-or-later
#include "caches.h"

enum {
	L1_SETS = 64, // 32 KiB
	L1_WAYS = 8,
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

#define CACHE(sets, ways)                   \
	struct {                            \
		uint32_t lines[sets][ways]; \
		uint8_t oldest[sets];       \
	}

uint8_t caches_holding[1 << (32 - LINE_BITS)];
static CACHE(L1_SETS, L1_WAYS) l1;
static CACHE(L2_SETS, L2_WAYS) l2;
static CACHE(LLC_SETS, LLC_WAYS) llc;
static Addr tlb[TLB_SETS][TLB_WAYS]; // In each set, the most recent page comes first.
static uint8_t *touched[REGIONS];    // A bit for each page.

ALWAYS_INLINE void replace(uint32_t *place, uint32_t line, unsigned level)
{
	caches_holding[*place] &= ~level;
	*place = line;
}

#define OLDEST(cache, line)                                                \
	(&(cache).lines[(line) % LENGTH((cache).lines)]                    \
		       [(cache).oldest[(line) % LENGTH((cache).lines)]++ % \
			LENGTH((cache).lines[0])])

// Says whether the page was there, and makes it the most recent, at the cost of the least.
static bool tlb_hits(Addr page)
{
	Addr *set = tlb[page % TLB_SETS], moving = page;
	for (unsigned way = 0; way < TLB_WAYS; way++) {
		Addr found = set[way];
		set[way] = moving;
		if (found == page)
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

unsigned caches_miss(Addr address)
{
	uint32_t line = (uint32_t)address >> LINE_BITS;
	unsigned holding = caches_holding[line], missed = MISSED_L1;
	replace(OLDEST(l1, line), line, MISSED_L1);
	if (!(holding & MISSED_L2)) {
		missed |= MISSED_L2;
		replace(OLDEST(l2, line), line, MISSED_L2);
		if (!(holding & MISSED_LLC)) {
			missed |= MISSED_LLC;
			replace(OLDEST(llc, line), line, MISSED_LLC);
		}
	}
	caches_holding[line] = holding | missed;
	// A line in L1 was used lately, so only a miss needs to ask the TLB.
	Addr page = address >> PAGE_BITS;
	if (!tlb_hits(page))
		missed |= MISSED_TLB | (is_first_touch(page) ? MISSED_PAGE : 0);
	return missed;
}

// A hit in L1 or in the TLB would hide the next fault.
static void evict_pages(Addr first, Addr end)
{
	for (Addr page = first; page < MIN(end, first + TLB_SETS); page++) {
		Addr *set = tlb[page % TLB_SETS];
		for (unsigned way = 0; way < TLB_WAYS; way++)
			if (set[way] >= first && set[way] < end)
				set[way] = 0;
	}
	for (unsigned set = 0; set < L1_SETS; set++) {
		for (uint32_t *line = l1.lines[set]; line < l1.lines[set] + L1_WAYS; line++) {
			uint32_t offset = (*line << LINE_BITS) - (uint32_t)(first << PAGE_BITS);
			if (offset >> PAGE_BITS < end - first)
				replace(line, 0, MISSED_L1);
		}
	}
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
	evict_pages(first, end);
}
