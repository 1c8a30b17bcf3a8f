#include "agent/shared.h"

#include <sys/mman.h>

// The thread that is waited for may be the one that our signal handler has interrupted.
enum { MOST_NAPS = 1000 };

static struct ledger *_Atomic ledgers[MOST_SLOTS];
static _Atomic uint8_t stale_pages[MOST_SLOTS]; // The size of one that is an earlier supervisor's.
static char *all_ledgers;
static _Atomic uint32_t holders, mappers;

static void *map_start(int fd, size_t size, int protection)
{
	void *memory = agent_mapped(SYS(mmap, NULL, size, protection, MAP_SHARED, fd));
	if (memory) // Dumping it would fill in every page. Other parts inherit the advice.
		SYS(madvise, memory, size, MADV_DONTDUMP);
	return memory;
}

static void unmap(const void *memory, size_t size)
{
	if (memory)
		SYS(munmap, memory, size);
}

static void nap(void)
{
	SYS(nanosleep, &(struct timespec){ .tv_nsec = 100 * NS_PER_US });
}

// What is mapped again from a locked mapping is locked too, and filled, at its whole length.
static void unlock_starts(void)
{
	SYS(munlock, agent.board, sizeof(*agent.board));
	SYS(munlock, agent.header, slots_ledger_offset(agent.board, 0));
}

// We keep no descriptor, since the program may close it. But the kernel will map a shared mapping
// again, at any length, and what comes before the part can then go.
static void *map_part(const void *start, size_t offset, size_t size)
{
	mappers++;
	for (int i = 0; holders && i < MOST_NAPS; i++) {
		mappers--;
		nap();
		mappers++;
	}
	unlock_starts();
	char *memory = agent_mapped(SYS(mremap, start, 0, offset + size, MREMAP_MAYMOVE));
	unmap(memory, offset);
	mappers--;
	return memory ? memory + offset : NULL;
}

void shared_hold(bool is_held)
{
	if (!is_held)
		unlock_starts();
	holders += is_held ? 1 : -1;
	for (int i = 0; is_held && mappers && i < MOST_NAPS; i++)
		nap();
}

void shared_after_fork(void)
{
	holders = mappers = 0;
}

void shared_close(void)
{
	const struct board *board = agent.board;
	if (!board)
		return;
	for (size_t i = 0; i < LENGTH(ledgers); i++)
		if (ledgers[i] && !stale_pages[i])
			stale_pages[i] = ledger_size(board) / ABI_PAGE_SIZE;
	unmap(all_ledgers, board->slot_count * ledger_size(board));
	unmap(agent.header, slots_ledger_offset(board, 0));
	unmap(board, sizeof(*board));
	all_ledgers = NULL;
	agent.board = NULL;
}

// A thread that takes the slot may be doing the same.
static bool free_if_stale(size_t index)
{
	struct ledger *ledger = ledgers[index];
	size_t pages = stale_pages[index];
	if (!ledger || !pages || !atomic_compare_exchange_strong(&ledgers[index], &ledger, NULL))
		return false;
	unmap(ledger, pages * ABI_PAGE_SIZE);
	return true;
}

bool shared_free_one(void)
{
	for (size_t i = 0; i < LENGTH(ledgers); i++)
		if (free_if_stale(i))
			return true;
	return false;
}

bool shared_open(int board_fd, int slots_fd)
{
	const struct board *board = map_start(board_fd, sizeof(*board), PROT_READ);
	struct slots_header *header =
		board && board->version == ABI_VERSION
			? map_start(slots_fd, slots_ledger_offset(board, 0), PROT_READ | PROT_WRITE)
			: NULL;
	SYS(close, board_fd);
	SYS(close, slots_fd);
	if (!header) {
		unmap(board, sizeof(*board));
		return false;
	}
	shared_close();
	agent.board = board;
	agent.header = header;
	agent.slots = (struct slot *)(header + 1);
	header->has_agent = true;
	return true;
}

const struct plan *shared_map_plan(enum phase phase, const struct module_id *id)
{
	const struct plan_entry *entry = board_find_plan(agent.board, phase, id);
	const struct plan *plan = entry ? map_part(agent.board, entry->offset, entry->size) : NULL;
	if (entry && !plan)
		agent_count_trouble(TROUBLE_NO_ROOM);
	return plan;
}

void shared_unmap_plan(const struct plan *plan)
{
	if (plan)
		unmap(plan, plan_size(plan));
}

struct trace_ring *shared_map_ring(uint32_t index)
{
	return map_part(agent.header, slots_ring_offset(agent.board, index),
			sizeof(struct trace_ring));
}

void shared_unmap_ring(struct trace_ring *ring)
{
	unmap(ring, sizeof(*ring));
}

struct ledger *shared_ledger(uint32_t index)
{
	size_t size = ledger_size(agent.board);
	if (all_ledgers)
		return (struct ledger *)(all_ledgers + index * size);
	free_if_stale(index);
	if (!ledgers[index]) {
		stale_pages[index] = 0;
		ledgers[index] =
			map_part(agent.header, slots_ledger_offset(agent.board, index), size);
	}
	return ledgers[index];
}

void shared_map_all_ledgers(void)
{
	if (!all_ledgers)
		all_ledgers = map_part(agent.header, slots_ledger_offset(agent.board, 0),
				       agent.board->slot_count * ledger_size(agent.board));
}
