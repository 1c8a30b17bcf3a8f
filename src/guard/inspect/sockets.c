#include "guard/inspect/sockets.h"

#include "base/file.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <string.h>

// An address is written as 32-bit words of hexadecimal in the host's order, then ":PORT".
static char *format_address(const char *text)
{
	uint32_t words[4] = { 0 };
	size_t count = strcspn(text, ":") / 8;
	if ((count != 1 && count != 4) || text[8 * count] != ':')
		return NULL;
	for (size_t i = 0; i < count; i++) {
		char digits[9] = "";
		memcpy(digits, text + 8 * i, 8);
		words[i] = strtoul(digits, NULL, 16);
	}
	char host[INET6_ADDRSTRLEN];
	inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof(host));
	unsigned long port = strtoul(text + 8 * count + 1, NULL, 16);
	return port ? xasprintf(count == 1 ? "%s:%lu" : "[%s]:%lu", host, port) : NULL;
}

static char *describe_row(char *row, bool is_unix, uint64_t inode)
{
	enum { REMOTE_COLUMN = 2, UNIX_INODE_COLUMN = 6, INET_INODE_COLUMN = 9 };
	const char *remote = NULL, *word = NULL;
	char *rest;
	for (int column = 0; column <= (is_unix ? UNIX_INODE_COLUMN : INET_INODE_COLUMN);
	     column++) {
		word = strtok_r(column ? NULL : row, " \n", &rest);
		if (!word)
			return NULL;
		if (column == REMOTE_COLUMN)
			remote = word;
	}
	if (strtoull(word, NULL, 10) != inode)
		return NULL;
	if (!is_unix)
		return format_address(remote);
	int length = (int)strcspn(rest, "\n"); // The path comes last, and may hold spaces.
	return length ? xasprintf("unix:%.*s", length, rest) : NULL;
}

static char *search_table(pid_t pid, const char *table, uint64_t inode)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, table), *row = NULL;
	AUTO(fclose) FILE *rows = fopen(path, "re");
	char *peer = NULL;
	for (size_t size = 0; rows && !peer && getline(&row, &size, rows) > 0;)
		peer = describe_row(row, strcmp(table, "unix") == 0, inode);
	return peer;
}

char *sockets_peer(pid_t pid, const char *link)
{
	static const char prefix[] = "socket:[";
	static const char *const tables[] = { "tcp", "tcp6", "unix", "udp", "udp6" };
	if (!text_starts_with(link, prefix))
		return NULL;
	uint64_t inode = strtoull(link + strlen(prefix), NULL, 10);
	char *peer = NULL;
	for (size_t i = 0; i < LENGTH(tables) && !peer; i++)
		peer = search_table(pid, tables[i], inode);
	return peer;
}
