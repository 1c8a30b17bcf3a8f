// Parses a line of /proc/PID/maps. The agent does so in hooks too, so it calls no libc function.
#pragma once
#include "base/macros.h"

#include <string.h>

struct maps_entry {
	uint64_t start, end, offset, device, inode;
	bool is_code;
	// The program cannot write it, and a file backs it. So the kernel can drop a private copy
	// of one of its pages, and the file's page takes its place.
	bool is_file_code;
	char *path; // As the process sees it. Empty for most anonymous memory.
};

// Moves on past the character that ends the number.
static inline uint64_t maps_take_number(char **text, unsigned base)
{
	uint64_t number = 0;
	char *at = *text;
	for (; *at >= '0' && *at != ':'; at++)
		number = number * base + (*at <= '9' ? *at - '0' : *at - 'a' + 10);
	*text = *at ? at + 1 : at;
	return number;
}

// "START-END rwxp OFFSET MAJOR:MINOR INODE PATH", with no newline. The path points into the line.
static inline struct maps_entry maps_parse(char *line)
{
	struct maps_entry entry = { .start = maps_take_number(&line, 16) };
	entry.end = maps_take_number(&line, 16);
	const char *permissions = line;
	while (*line && *line++ != ' ')
		continue;
	entry.is_code = line - permissions > 2 && permissions[2] == 'x';
	entry.offset = maps_take_number(&line, 16);
	entry.device = maps_take_number(&line, 16) << 32;
	entry.device |= maps_take_number(&line, 16);
	entry.inode = maps_take_number(&line, 10);
	while (*line == ' ')
		line++;
	entry.path = line;
	// Some anonymous memory has a name like a file's.
	entry.is_file_code = strncmp(permissions, "r-xp", 4) == 0 && line[0] == '/' &&
			     strncmp(line, "/anon_hugepage", strlen("/anon_hugepage")) != 0 &&
			     strncmp(line, "/dev/zero", strlen("/dev/zero")) != 0;
	return entry;
}
