#include "agent/pages.h"

#include "abi/maps.h"
#include "agent/probe.h"

#include <fcntl.h>
enum { DONTNEED_LOCKED = 24 }; // Linux 5.18, which is newer than some distributions' headers.

static struct code_range ranges[MAX_MODULES];
static size_t range_count;

static void note_mapping(char *line)
{
	struct maps_entry entry = maps_parse(line);
	if (entry.is_file_code && range_count < LENGTH(ranges))
		ranges[range_count++] = (struct code_range){ entry.start, entry.end };
}

struct code_map pages_read_map(void)
{
	long fd = SYS(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return (struct code_map){ ranges, range_count, .is_stale = true };
	char text[1024] = "", line[128];
	size_t length = 0;
	range_count = 0;
	for (long got; (got = SYS(read, fd, text, sizeof(text))) > 0;) {
		for (const char *at = text; at < text + got; at++) {
			line[length] = (char)(*at == '\n' ? '\0' : *at);
			length = *at == '\n' ? 0 : MIN(length + 1, sizeof(line) - 1);
			if (*at == '\n')
				note_mapping(line);
		}
	}
	SYS(close, fd);
	return (struct code_map){ ranges, range_count };
}

static const struct code_range *find_range(const struct code_map *map, uintptr_t address)
{
	for (const struct code_range *range = map->ranges; range < map->ranges + map->count;
	     range++)
		if (address >= range->start && address < range->end)
			return range;
	return NULL;
}

bool pages_are_readable(const struct code_map *map, const void *address, size_t size)
{
	return (!map->is_stale && find_range(map, (uintptr_t)address)) ||
	       probe_is_readable(address, size);
}

bool pages_can_be_dropped(const struct code_map *map, uintptr_t page)
{
	return find_range(map, page) &&
	       (!map->is_stale || probe_is_readable((void *)page, ARCH_PAGE_SIZE));
}

void pages_drop(uintptr_t start, size_t size)
{
	if (!size || SYS(madvise, start, size, MADV_DONTNEED) != -EINVAL ||
	    SYS(madvise, start, size, DONTNEED_LOCKED) < 0)
		return;
	// The program has locked them, so they must stay in memory.
	for (size_t at = 0; at < size; at += ARCH_PAGE_SIZE)
		(void)*(const volatile char *)(start + at);
}

bool pages_write_through_proc(void *to, const void *from, size_t size)
{
	long fd = SYS(openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && SYS(pwrite64, fd, from, size, to) == (long)size;
	if (fd >= 0)
		SYS(close, fd);
	return written;
}

static bool protect(struct code_range range, int protection)
{
	return SYS(mprotect, range.start, range.end - range.start, protection) == 0;
}

void pages_finish_writing(struct code_writer *writer)
{
	if (writer->way == WRITES_UNPROTECTED)
		protect(writer->open, PROT_READ | PROT_EXEC);
	*writer = (struct code_writer){ writer->map, writer->is_live };
}

// A whole mapping if we can, since one that is changed in parts may stay split for good. But the
// kernel would copy every page of one that is locked.
static void open_code(struct code_writer *writer, const uint8_t *site)
{
	uintptr_t page = page_start((uintptr_t)site);
	const struct code_range *range =
		writer->map->is_stale ? NULL : find_range(writer->map, page);
	writer->open = range && !probe_is_locked(site)
			       ? *range
			       : (struct code_range){ page, page + ARCH_PAGE_SIZE };
	if (!range && probe_is_writable(site))
		writer->way = WRITES_DIRECTLY;
	else if (protect(writer->open, PROT_READ | PROT_WRITE | PROT_EXEC))
		writer->way = WRITES_UNPROTECTED;
	else
		writer->way = WRITES_THROUGH_PROC;
}

bool pages_write_site(struct code_writer *writer, uint8_t *site,
		      const uint8_t bytes[ARCH_JUMP_SIZE])
{
	if ((uintptr_t)site < writer->open.start || (uintptr_t)site >= writer->open.end) {
		pages_finish_writing(writer);
		open_code(writer, site);
	}
	// A write through /proc is not atomic.
	if (writer->way == WRITES_THROUGH_PROC)
		return !writer->is_live && pages_write_through_proc(site, bytes, ARCH_JUMP_SIZE);
	arch_replace_code(site, bytes);
	return true;
}
