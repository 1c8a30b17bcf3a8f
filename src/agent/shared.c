#include "agent/shared.h"

// Waits are bounded, since the thread that is waited for may be the one that a signal
// handler has interrupted to come here.
enum { MOST_SLEEPS = 1000 };

// One shared file: the board or the slots.
struct memory {
	char *start;
	size_t start_size, size;
	char *whole; // NULL, unless parts can no longer be mapped.
};

static struct memory board, slots;
static struct slot_stats *_Atomic slot_stats[MOST_SLOTS];
static _Atomic uint8_t stale_pages[MOST_SLOTS]; // Its size, if an earlier supervisor's.
static _Atomic uint32_t holders, mappers;

static void *map_start(int fd, size_t size, int protection)
{
	void *start = agent_mapped(SYS(mmap, NULL, size, protection, MAP_SHARED, fd));
	if (start) // Dumping it would fill in every page. Other parts inherit the advice.
		SYS(madvise, start, size, MADV_DONTDUMP);
	return start;
}

static void unmap(const void *address, size_t size)
{
	if (address && size)
		SYS(munmap, address, size);
}

static void sleep_briefly(void)
{
	SYS(nanosleep, &(struct timespec){ .tv_nsec = 100 * NS_PER_US });
}

// What is mapped again from a locked mapping is locked too, and filled, at its whole length.
static void unlock_start(const struct memory *memory)
{
	SYS(munlock, memory->start, memory->start_size);
}

// We keep no descriptor, since the program may close it. But the kernel will map a shared mapping
// again, at any length, and what comes before the part can then go.
static void *map_part(const struct memory *memory, size_t offset, size_t size)
{
	if (memory->whole)
		return memory->whole + offset;
	mappers++;
	for (int i = 0; holders && i < MOST_SLEEPS; i++) {
		mappers--;
		sleep_briefly();
		mappers++;
	}
	unlock_start(memory);
	char *again = agent_mapped(SYS(mremap, memory->start, 0, offset + size, MREMAP_MAYMOVE));
	unmap(again, offset);
	mappers--;
	return again ? again + offset : NULL;
}

static void unmap_part(const struct memory *memory, const void *part, size_t size)
{
	if (!memory->whole || (uintptr_t)part - (uintptr_t)memory->whole >= memory->size)
		unmap(part, size);
}

void shared_map_all(void)
{
	board.whole = map_part(&board, 0, board.size);
	slots.whole = map_part(&slots, 0, slots.size);
}

void shared_hold(bool is_held)
{
	if (!is_held) {
		unlock_start(&board);
		unlock_start(&slots);
	}
	holders += is_held ? 1 : -1;
	for (int i = 0; is_held && mappers && i < MOST_SLEEPS; i++)
		sleep_briefly();
}

void shared_after_fork(void)
{
	holders = mappers = 0;
}

void shared_close(void)
{
	for (size_t i = 0; agent.board && i < LENGTH(slot_stats); i++)
		if (slot_stats[i] && !stale_pages[i])
			stale_pages[i] = stats_size(agent.board) / ARCH_PAGE_SIZE;
	unmap(slots.start, slots.start_size);
	unmap(board.start, board.start_size);
	board = slots = (struct memory){ 0 };
	agent.board = NULL;
}

bool shared_open(int board_fd, int slots_fd)
{
	struct board *new_board = map_start(board_fd, sizeof(*new_board), PROT_READ);
	size_t start_size = new_board && new_board->version == ABI_VERSION
				    ? slots_stats_offset(new_board, 0)
				    : 0;
	struct slots_header *header =
		start_size ? map_start(slots_fd, start_size, PROT_READ | PROT_WRITE) : NULL;
	SYS(close, board_fd);
	SYS(close, slots_fd);
	if (!header) {
		unmap(new_board, sizeof(*new_board));
		return false;
	}
	shared_close();
	board = (struct memory){ (char *)new_board, sizeof(*new_board), new_board->size };
	slots = (struct memory){ (char *)header, start_size, slots_size(new_board) };
	agent.board = new_board;
	agent.header = header;
	agent.slots = (struct slot *)(header + 1);
	header->has_agent = true;
	return true;
}

const struct plan *shared_map_plan(enum phase phase, const struct module_id *id)
{
	const struct plan_entry *entry = board_find_plan(agent.board, phase, id);
	const struct plan *plan = entry ? map_part(&board, entry->offset, entry->size) : NULL;
	if (entry && !plan)
		agent_count_trouble(TROUBLE_NO_ROOM);
	return plan;
}

void shared_unmap_plan(const struct plan *plan)
{
	if (plan)
		unmap_part(&board, plan, plan_size(plan));
}

struct trace_ring *shared_map_ring(uint32_t index)
{
	return map_part(&slots, slots_ring_offset(agent.board, index), sizeof(struct trace_ring));
}

void shared_unmap_ring(struct trace_ring *ring)
{
	unmap_part(&slots, ring, sizeof(*ring));
}

// A thread that takes the slot may be doing the same.
static bool free_if_stale(size_t index)
{
	struct slot_stats *stats = slot_stats[index];
	size_t pages = stale_pages[index];
	if (!stats || !pages || !atomic_compare_exchange_strong(&slot_stats[index], &stats, NULL))
		return false;
	unmap(stats, pages * ARCH_PAGE_SIZE);
	return true;
}

bool shared_free_one(void)
{
	for (size_t i = 0; i < LENGTH(slot_stats); i++)
		if (free_if_stale(i))
			return true;
	return false;
}

struct slot_stats *shared_stats(uint32_t index)
{
	free_if_stale(index);
	if (!slot_stats[index]) {
		stale_pages[index] = 0;
		slot_stats[index] = map_part(&slots, slots_stats_offset(agent.board, index),
					     stats_size(agent.board));
	}
	return slot_stats[index];
}
