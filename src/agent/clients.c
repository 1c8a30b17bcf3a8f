#include "agent/clients.h"

#include "agent/waits.h"

#include <netinet/in.h>
#include <sys/socket.h>

static uint16_t listening_ports[8]; // In network order.
static unsigned port_count;

union address {
	struct sockaddr any;
	struct sockaddr_in inet; // IPv6 has its port in the same place.
	struct sockaddr_storage room;
};

// Returns its size, or 0 if that is no socket.
static socklen_t read_address(int fd, union address *address)
{
	socklen_t size = sizeof(*address);
	address->any.sa_family = AF_UNSPEC;
	return SYS(getsockname, fd, address, &size) == 0 ? size : 0;
}

static bool has_port(const union address *address)
{
	return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

static bool is_listened_on(const union address *address)
{
	for (unsigned i = 0; i < LENGTH(listening_ports); i++)
		if (listening_ports[i] && listening_ports[i] == address->inet.sin_port)
			return true;
	return false;
}

// An accepted socket inherits its listener's address and options. One that connects has no name,
// or a port that the kernel chose, and so no need to reuse it.
bool clients_include(int fd)
{
	union address address;
	socklen_t size = read_address(fd, &address);
	if (!has_port(&address))
		return address.any.sa_family == AF_UNIX && size > sizeof(sa_family_t);
	int reuses = 0;
	size = sizeof(reuses);
	return is_listened_on(&address) ||
	       (SYS(getsockopt, fd, SOL_SOCKET, SO_REUSEADDR, &reuses, &size) == 0 && reuses);
}

bool clients_are_awaited(const struct call *call)
{
	enum { MOST_CHECKED = 8 };
	int fds[MOST_CHECKED];
	if (call_traits(call->which)->fds == FDS_LISTENER)
		return true;
	for (size_t i = 0, count = waits_list_fds(call, fds, LENGTH(fds)); i < count; i++)
		if (clients_include(fds[i]))
			return true;
	return false;
}

void clients_note_listener(int fd)
{
	union address address;
	if (read_address(fd, &address) && has_port(&address) && !is_listened_on(&address))
		listening_ports[port_count++ % LENGTH(listening_ports)] = address.inet.sin_port;
}
