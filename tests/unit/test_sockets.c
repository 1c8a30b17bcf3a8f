#include "base/file.h"
#include "guard/inspect/sockets.h"
#include "unit.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static char *peer_of(int fd)
{
	AUTO_FREE char *link = file_read_link("/proc/self/fd/%d", fd);
	return sockets_peer(getpid(), link, NULL);
}

// Fills in the port.
static char *peer_of_client(struct sockaddr *address, socklen_t size)
{
	AUTO_FD int server = socket(address->sa_family, SOCK_STREAM, 0);
	AUTO_FD int client = socket(address->sa_family, SOCK_STREAM, 0);
	if (bind(server, address, size) < 0)
		return NULL;
	require(listen(server, 1) == 0 && getsockname(server, address, &size) == 0);
	require(connect(client, address, size) == 0);
	assert_null(peer_of(server));
	return peer_of(client) ?: xstrdup("none");
}

static void ipv4_peer_is_its_address_and_port(void **state)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	AUTO_FREE char *peer = peer_of_client((struct sockaddr *)&address, sizeof(address));
	AUTO_FREE char *expected = xasprintf("127.0.0.1:%d", ntohs(address.sin_port));
	require(peer);
	assert_string_equal(peer, expected);
}

static void far_end_of_a_local_connection_is_the_accepted_socket(void **state)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *any = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	AUTO_FD int server = socket(AF_INET, SOCK_STREAM, 0),
		    client = socket(AF_INET, SOCK_STREAM, 0);
	require(bind(server, any, size) == 0 && listen(server, 1) == 0 &&
		getsockname(server, any, &size) == 0 && connect(client, any, size) == 0);
	AUTO_FD int accepted = accept(server, NULL, NULL);
	AUTO_FREE char *link = file_read_link("/proc/self/fd/%d", client);
	struct stat status;
	uint64_t far_inode = 0;
	require(fstat(accepted, &status) == 0);
	free(sockets_peer(getpid(), link, &far_inode));
	assert_int_equal(far_inode, status.st_ino);
}

static void ipv6_peer_is_in_brackets(void **state)
{
	struct sockaddr_in6 address = { AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	AUTO_FREE char *peer = peer_of_client((struct sockaddr *)&address, sizeof(address));
	AUTO_FREE char *expected = xasprintf("[::1]:%d", ntohs(address.sin6_port));
	if (!peer) {
		print_message("this machine has no IPv6 loopback\n");
		skip();
	}
	assert_string_equal(peer, expected);
}

static void unix_socket_is_known_by_its_whole_name(void **state)
{
	struct sockaddr_un address = { AF_UNIX };
	int length = sprintf(address.sun_path + 1, "two words %d", getpid());
	AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	assert_null(peer_of(fd));
	require(bind(fd, (struct sockaddr *)&address,
		     offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0);
	AUTO_FREE char *peer = peer_of(fd), *expected = xasprintf("unix:@two words %d", getpid());
	require(peer);
	assert_string_equal(peer, expected);
}

RUN_TESTS(TEST(far_end_of_a_local_connection_is_the_accepted_socket),
	  TEST(ipv4_peer_is_its_address_and_port), TEST(ipv6_peer_is_in_brackets),
	  TEST(unix_socket_is_known_by_its_whole_name))
