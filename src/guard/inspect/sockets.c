#include "guard/inspect/sockets.h"

#include "base/file.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

// An address is written as one or four 32-bit words in the host's order, then ":PORT".
static char *describe_inet_row(const char *row, uint64_t inode)
{
	char digits[33], host[INET6_ADDRSTRLEN];
	uint32_t words[4], port;
	uint64_t listed;
	int count = sscanf(row, "%*s %*s %32[0-9A-F]:%x %*s %*s %*s %*s %*s %*s %" SCNu64, digits,
			   &port, &listed);
	if (count != 3 || listed != inode || !port)
		return NULL;
	bool is_v6 = sscanf(digits, "%8x%8x%8x%8x", words, words + 1, words + 2, words + 3) == 4;
	inet_ntop(is_v6 ? AF_INET6 : AF_INET, words, host, sizeof(host));
	return xasprintf(is_v6 ? "[%s]:%u" : "%s:%u", host, port);
}

// The path comes last, and may hold spaces.
static char *describe_unix_row(const char *row, uint64_t inode)
{
	char path[128];
	uint64_t listed;
	int count =
		sscanf(row, "%*s %*s %*s %*s %*s %*s %" SCNu64 "%*1[ ]%127[^\n]", &listed, path);
	return count == 2 && listed == inode ? xasprintf("unix:%s", path) : NULL;
}

static char *search_table(pid_t pid, const char *table, uint64_t inode)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, table), *row = NULL;
	AUTO(fclose) FILE *rows = fopen(path, "re");
	char *peer = NULL;
	for (size_t size = 0; rows && !peer && getline(&row, &size, rows) > 0;)
		peer = strcmp(table, "unix") == 0 ? describe_unix_row(row, inode)
						  : describe_inet_row(row, inode);
	return peer;
}

char *sockets_peer(pid_t pid, const char *link)
{
	static const char *const tables[] = { "tcp", "tcp6", "unix", "udp", "udp6" };
	uint64_t inode;
	if (sscanf(link, "socket:[%" SCNu64, &inode) != 1)
		return NULL;
	char *peer = NULL;
	for (size_t i = 0; i < LENGTH(tables) && !peer; i++)
		peer = search_table(pid, tables[i], inode);
	return peer;
}
