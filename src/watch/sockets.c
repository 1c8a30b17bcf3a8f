#include "watch/sockets.h"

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

static char *search_table(pid_t pid, const char *table, uint64_t inode)
{
	bool is_unix = strcmp(table, "unix") == 0;
	size_t inode_column = is_unix ? 6 : 9;
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, table), *line = NULL;
	AUTO(fclose) FILE *rows = fopen(path, "re");
	for (size_t size = 0; rows && getline(&line, &size, rows) > 0;) {
		char *columns[10] = { 0 }, *rest;
		for (size_t i = 0; i < LENGTH(columns); i++)
			columns[i] = strtok_r(i ? NULL : line, " \n", &rest);
		if (columns[inode_column] && strtoull(columns[inode_column], NULL, 10) == inode)
			return !is_unix	    ? format_address(columns[2])
			       : columns[7] ? xasprintf("unix:%s", columns[7])
					    : NULL;
	}
	return NULL;
}

char *sockets_peer(pid_t pid, const char *link)
{
	static const char prefix[] = "socket:[", *const tables[] = { "tcp", "tcp6", "unix", "udp",
								     "udp6" };
	char *peer = NULL;
	for (size_t i = 0; i < LENGTH(tables) && !peer && text_starts_with(link, prefix); i++)
		peer = search_table(pid, tables[i], strtoull(link + strlen(prefix), NULL, 10));
	return peer;
}
