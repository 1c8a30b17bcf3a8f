#include "binary/runtime/peek.h"

#include "base/proc.h"

#include <iconv.h>

// A fetch takes about a microsecond, and a read of what was fetched a few nanoseconds.
enum { MOST_FETCHES = 1 << 13, MOST_READS = 1 << 20 };

bool peek_begin(struct peeker *peeker, pid_t tid)
{
	peeker->has_failed = false;
	peeker->reads = peeker->fetches = 0;
	peek_again(peeker);
	peeker->fd = proc_open_memory(tid);
	return peeker->fd >= 0;
}

void peek_end(struct peeker *peeker)
{
	close_fd(&peeker->fd);
	strings_free(&peeker->texts);
}

void peek_again(struct peeker *peeker)
{
	memset(peeker->starts, 0, sizeof(peeker->starts));
}

static const uint8_t *fetch_block(struct peeker *peeker, uint64_t start)
{
	size_t index = hash_mix(0, start) % PEEK_BLOCKS;
	uint8_t *block = peeker->blocks[index];
	if (!start || peeker->reads >= MOST_READS)
		return NULL;
	peeker->reads++;
	if (peeker->starts[index] == start)
		return block;
	if (peeker->fetches >= MOST_FETCHES)
		return NULL;
	peeker->fetches++;
	peeker->starts[index] = 0;
	if (pread(peeker->fd, block, PEEK_BLOCK_SIZE, (off_t)start) != PEEK_BLOCK_SIZE)
		return NULL;
	if (peeker->garble)
		peeker->garble(block, PEEK_BLOCK_SIZE);
	peeker->starts[index] = start;
	return block;
}

bool peek_bytes(struct peeker *peeker, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		size_t skipped = (address + done) % PEEK_BLOCK_SIZE;
		const uint8_t *block = fetch_block(peeker, address + done - skipped);
		if (!block) {
			memset(out, 0, size);
			peeker->has_failed = true;
			return false;
		}
		part = MIN(size - done, PEEK_BLOCK_SIZE - skipped);
		memcpy((uint8_t *)out + done, block + skipped, part);
	}
	return true;
}

#define DEFINE_PEEK(bits)                                                    \
	uint##bits##_t peek_u##bits(struct peeker *peeker, uint64_t address) \
	{                                                                    \
		uint##bits##_t value;                                        \
		peek_bytes(peeker, address, &value, sizeof(value));          \
		return value;                                                \
	}
DEFINE_PEEK(8)
DEFINE_PEEK(16)
DEFINE_PEEK(32)
DEFINE_PEEK(64)

const char *peek_format(struct peeker *peeker, const char *format, ...)
{
	return *vec_push(&peeker->texts, FORMATTED(format));
}

const char *peek_text(struct peeker *peeker, uint64_t address, size_t length)
{
	length = MIN(length, (size_t)PEEK_LONGEST_TEXT);
	char *text = *vec_push(&peeker->texts, xcalloc(length + 1, 1));
	peek_bytes(peeker, address, text, length);
	return text;
}

const char *peek_c_string(struct peeker *peeker, uint64_t address)
{
	size_t length = 0;
	while (length < PEEK_LONGEST_TEXT && peek_u8(peeker, address + length))
		length++;
	return peek_text(peeker, address, length);
}

const char *peek_wide_text(struct peeker *peeker, uint64_t address, size_t count, size_t width)
{
	char wide[PEEK_LONGEST_TEXT], narrow[PEEK_LONGEST_TEXT + 1] = "";
	size_t size = MIN(count, sizeof(wide) / width) * width, room = sizeof(narrow) - 1;
	iconv_t converter = iconv_open("UTF-8", width == 1   ? "ISO-8859-1"
						: width == 2 ? "UTF-16LE"
							     : "UTF-32LE");
	if ((intptr_t)converter == -1)
		return "";
	if (peek_bytes(peeker, address, wide, size))
		iconv(converter, &(char *){ wide }, &size, &(char *){ narrow }, &room);
	iconv_close(converter);
	return peek_format(peeker, "%s", narrow);
}
