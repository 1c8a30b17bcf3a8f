#include "guard/inspect/sockets.h"

#include "base/file.h"
#include "base/proc.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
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

static FILE *open_table(pid_t pid, const char *table)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, table);
	return fopen(path, "re");
}

static char *search_table(pid_t pid, const char *table, uint64_t inode)
{
	AUTO(fclose) FILE *rows = open_table(pid, table);
	AUTO_FREE char *row = NULL;
	char *peer = NULL;
	for (size_t size = 0; rows && !peer && getline(&row, &size, rows) > 0;)
		peer = strcmp(table, "unix") == 0 ? describe_unix_row(row, inode)
						  : describe_inet_row(row, inode);
	return peer;
}

static uint64_t inode_of(const char *link)
{
	uint64_t inode;
	return link && sscanf(link, "socket:[%" SCNu64, &inode) == 1 ? inode : 0;
}

char *sockets_peer(pid_t pid, const char *link)
{
	static const char *const tables[] = { "tcp", "tcp6", "unix", "udp", "udp6" };
	uint64_t inode = inode_of(link);
	char *peer = NULL;
	for (size_t i = 0; inode && i < LENGTH(tables) && !peer; i++)
		peer = search_table(pid, tables[i], inode);
	return peer;
}

// The kernel lists those that listen first, so the connections, which may be many, go unread.
static void add_tcp_listeners(pid_t pid, const char *table, u64_vec *inodes)
{
	AUTO(fclose) FILE *rows = open_table(pid, table);
	AUTO_FREE char *row = NULL;
	unsigned state = TCP_LISTEN;
	uint64_t inode;
	for (size_t size = 0; rows && state == TCP_LISTEN && getline(&row, &size, rows) > 0;)
		if (sscanf(row, "%*s %*s %*s %x %*s %*s %*s %*s %*s %" SCNu64, &state, &inode) ==
			    2 &&
		    state == TCP_LISTEN)
			vec_push(inodes, inode);
}

static void add_unix_listeners(pid_t pid, u64_vec *inodes)
{
	enum { ACCEPTS_CONNECTIONS = 1 << 16 }; // The kernel's __SO_ACCEPTCON.
	AUTO(fclose) FILE *rows = open_table(pid, "unix");
	AUTO_FREE char *row = NULL;
	unsigned flags;
	uint64_t inode;
	for (size_t size = 0; rows && getline(&row, &size, rows) > 0;)
		if (sscanf(row, "%*s %*s %*s %x %*s %*s %" SCNu64, &flags, &inode) == 2 &&
		    (flags & ACCEPTS_CONNECTIONS))
			vec_push(inodes, inode);
}

u64_vec sockets_listeners(pid_t pid)
{
	enum { MOST_DESCRIPTORS = 256 }; // A server listens before it has many clients.
	AUTO_VEC u32_vec fds = proc_list("/proc/%d/fd", pid);
	u64_vec own = { 0 };
	for (size_t i = 0; i < MIN(fds.count, MOST_DESCRIPTORS); i++) {
		AUTO_FREE char *link = file_read_link("/proc/%d/fd/%u", pid, fds.items[i]);
		if (inode_of(link))
			vec_push(&own, inode_of(link));
	}
	if (!own.count)
		return own;
	AUTO_VEC u64_vec all = { 0 };
	add_tcp_listeners(pid, "tcp", &all);
	add_tcp_listeners(pid, "tcp6", &all);
	add_unix_listeners(pid, &all);
	u64_vec_make_set(&all);
	vec_keep_if(inode, &own, u64_set_has(&all, *inode));
	u64_vec_make_set(&own);
	return own;
}
