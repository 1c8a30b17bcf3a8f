#include "guard/inspect/sockets.h"

#include "base/file.h"
#include "base/proc.h"
#include "pmu/access.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>

// An address is written as one or four 32-bit words in the host's order, then ":PORT".
struct inet_row {
	char local[40], remote[40];
	uint64_t inode;
};

static char *describe_address(const char *address)
{
	char digits[33], host[INET6_ADDRSTRLEN];
	uint32_t words[4], port;
	if (sscanf(address, "%32[0-9A-F]:%x", digits, &port) != 2 || !port)
		return NULL;
	bool is_v6 = sscanf(digits, "%8x%8x%8x%8x", words, words + 1, words + 2, words + 3) == 4;
	inet_ntop(is_v6 ? AF_INET6 : AF_INET, words, host, sizeof(host));
	return xasprintf(is_v6 ? "[%s]:%u" : "%s:%u", host, port);
}

static FILE *open_table(pid_t pid, const char *table)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/net/%s", pid, table);
	return fopen(path, "re");
}

// A server on IPv6 sees an IPv4 client's address at the end of a longer one.
static bool is_same_address(const char *a, const char *b)
{
	size_t length = MIN(strlen(a), strlen(b));
	return strcmp(a + strlen(a) - length, b + strlen(b) - length) == 0;
}

// By its inode; or, if that is 0, by its two addresses.
static bool take_if_wanted(const struct inet_row *row, struct inet_row *wanted)
{
	bool is_wanted = wanted->inode ? row->inode == wanted->inode
				       : is_same_address(row->local, wanted->local) &&
						 is_same_address(row->remote, wanted->remote);
	if (is_wanted)
		*wanted = *row;
	return is_wanted;
}

static bool find_in_table(pid_t pid, const char *table, struct inet_row *wanted)
{
	AUTO(fclose) FILE *rows = open_table(pid, table);
	AUTO_FREE char *text = NULL;
	struct inet_row row;
	for (size_t size = 0; rows && getline(&text, &size, rows) > 0;)
		if (sscanf(text, "%*s %39s %39s %*s %*s %*s %*s %*s %*s %" SCNu64, row.local,
			   row.remote, &row.inode) == 3 &&
		    take_if_wanted(&row, wanted))
			return true;
	return false;
}

// A socket stays in the network namespace in which it was made. Going there takes root.
static int open_diagnostics(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);
	AUTO_FD int theirs = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FD int ours = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	struct stat a, b;
	if (fstat(theirs, &a) < 0 || fstat(ours, &b) < 0)
		return -1;
	bool is_away = a.st_ino != b.st_ino;
	// To ask for the one that we are in shows whether we could come back.
	if (is_away && (access_is_filtered() || setns(ours, CLONE_NEWNET) < 0 ||
			setns(theirs, CLONE_NEWNET) < 0))
		return -1;
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	if (is_away)
		setns(ours, CLONE_NEWNET);
	return fd;
}

static void write_address(char text[40], int family, const uint32_t *words, uint16_t port)
{
	for (int i = 0; i < (family == AF_INET6 ? 4 : 1); i++)
		text += sprintf(text, "%08X", words[i]);
	sprintf(text, ":%04X", ntohs(port));
}

// A busy server leaves tens of thousands of closed connections, which /proc takes a tenth of a
// second to list. Here the kernel leaves them out. Returns -1 if it will not answer.
static int find_open_connection(pid_t pid, int family, struct inet_row *wanted)
{
	struct {
		struct nlmsghdr header;
		struct inet_diag_req_v2 body;
	} request = { { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP },
		      { family, IPPROTO_TCP,
			.idiag_states = ~(1U << TCP_TIME_WAIT | 1U << TCP_LISTEN) } };
	struct nlmsghdr replies[2048];
	AUTO_FD int fd = open_diagnostics(pid);
	if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0)
		return -1;
	for (ssize_t size; (size = recv(fd, replies, sizeof(replies), MSG_DONTWAIT)) > 0;) {
		for (struct nlmsghdr *reply = replies; NLMSG_OK(reply, size);
		     reply = NLMSG_NEXT(reply, size)) {
			if (reply->nlmsg_type !=
			    SOCK_DIAG_BY_FAMILY) // Either kind of end has an errno.
				return *(const int *)NLMSG_DATA(reply) ? -1 : 0;
			const struct inet_diag_msg *it = NLMSG_DATA(reply);
			struct inet_row row = { .inode = it->idiag_inode };
			write_address(row.local, family, it->id.idiag_src, it->id.idiag_sport);
			write_address(row.remote, family, it->id.idiag_dst, it->id.idiag_dport);
			if (take_if_wanted(&row, wanted))
				return 1;
		}
	}
	return -1;
}

static bool find_tcp_row(pid_t pid, struct inet_row *wanted)
{
	int found = find_open_connection(pid, AF_INET, wanted)
			    ?: find_open_connection(pid, AF_INET6, wanted);
	return found < 0 ? find_in_table(pid, "tcp", wanted) || find_in_table(pid, "tcp6", wanted)
			 : found;
}

// The path comes last, and may hold spaces.
static char *find_unix_name(pid_t pid, uint64_t inode)
{
	AUTO(fclose) FILE *rows = inode ? open_table(pid, "unix") : NULL;
	AUTO_FREE char *row = NULL;
	char path[128];
	uint64_t listed;
	for (size_t size = 0; rows && getline(&row, &size, rows) > 0;)
		if (sscanf(row, "%*s %*s %*s %*s %*s %*s %" SCNu64 "%*1[ ]%127[^\n]", &listed,
			   path) == 2 &&
		    listed == inode)
			return xasprintf("unix:%s", path);
	return NULL;
}

// /proc does not tell. 0 if the kernel will not either.
static uint64_t find_unix_peer(pid_t pid, uint64_t inode)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = { { sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST },
		      { AF_UNIX, .udiag_ino = (uint32_t)inode, .udiag_show = UDIAG_SHOW_PEER,
			.udiag_cookie = { ~0U, ~0U } } };
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct nlattr attribute;
		uint32_t peer;
	} reply;
	AUTO_FD int fd = open_diagnostics(pid);
	if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply))
		return 0;
	bool has_peer = reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
			reply.attribute.nla_type == UNIX_DIAG_PEER;
	return has_peer ? reply.peer : 0;
}

static uint64_t inode_of(const char *link)
{
	uint64_t inode;
	return link && sscanf(link, "socket:[%" SCNu64, &inode) == 1 ? inode : 0;
}

// The end that was accepted has the listener's name, and the one that connected has none.
char *sockets_peer(pid_t pid, const char *link, uint64_t *far_inode)
{
	struct inet_row own = { .inode = inode_of(link) }, far = { 0 };
	if (!own.inode)
		return NULL;
	if (find_tcp_row(pid, &own)) {
		memcpy(far.local, own.remote, sizeof(far.local));
		memcpy(far.remote, own.local, sizeof(far.remote));
		if (far_inode && find_tcp_row(pid, &far))
			*far_inode = far.inode;
		return describe_address(own.remote);
	}
	char *name = find_unix_name(pid, own.inode);
	far.inode = name && !far_inode ? 0 : find_unix_peer(pid, own.inode);
	if (far_inode)
		*far_inode = far.inode;
	name = name ?: find_unix_name(pid, far.inode);
	bool is_udp =
		!name && (find_in_table(pid, "udp", &own) || find_in_table(pid, "udp6", &own));
	return is_udp ? describe_address(own.remote) : name;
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
