// Reads a running process's memory, which may hold anything and change at any time. A read that
// fails gives zeros and is remembered, so a chain of them needs one check, at its end. Only so many
// are allowed for each stack, which ends any loop that tests has_failed.
#pragma once
#include "base/vec.h"

enum { PEEK_BLOCK_SIZE = 1024, PEEK_BLOCKS = 128, PEEK_LONGEST_TEXT = 1024 };

struct peeker {
	bool has_failed; // A reader may clear it, to go on past a part that it can do without.
	int fd;
	unsigned reads, fetches;
	string_vec texts;
	uint64_t starts[PEEK_BLOCKS]; // Of the blocks that have been fetched for this stack, or 0.
	uint8_t blocks[PEEK_BLOCKS][PEEK_BLOCK_SIZE];
	void (*garble)(uint8_t *bytes, size_t size); // For tests. It sees each block first.
};

bool peek_begin(struct peeker *peeker, pid_t tid); // False if the kernel refuses.
void peek_end(struct peeker *peeker);
void peek_again(struct peeker *peeker); // Forgets the blocks, so that a change would be seen.

bool peek_bytes(struct peeker *peeker, uint64_t address, void *out, size_t size);
uint8_t peek_u8(struct peeker *peeker, uint64_t address);
uint16_t peek_u16(struct peeker *peeker, uint64_t address);
uint32_t peek_u32(struct peeker *peeker, uint64_t address);
uint64_t peek_u64(struct peeker *peeker, uint64_t address);

// These results last until peek_end, and are never NULL. A long text is cut.
const char *peek_text(struct peeker *peeker, uint64_t address, size_t length);
const char *peek_c_string(struct peeker *peeker, uint64_t address);
// As UTF-8, from `count` characters of `width` bytes: Latin-1, UTF-16 or UTF-32.
const char *peek_wide_text(struct peeker *peeker, uint64_t address, size_t count, size_t width);
const char *peek_format(struct peeker *peeker, const char *format, ...) PRINTF(2);
