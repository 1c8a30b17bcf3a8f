#include "agent/descriptors.h"

#include "agent/clients.h"

#include <sys/stat.h>
#include <unistd.h>

_Atomic uint8_t descriptor_channels[MOST_DESCRIPTORS];

enum channel descriptors_ask_kernel(int fd)
{
	struct stat status = { 0 };
	if (SYS(fstat, fd, &status) < 0)
		return CHANNEL_UNKNOWN;
	if (S_ISSOCK(status.st_mode))
		return clients_include(fd) ? CHANNEL_CLIENT : CHANNEL_BACK_END;
	if (fd == STDIN_FILENO && (S_ISFIFO(status.st_mode) || S_ISCHR(status.st_mode)))
		return CHANNEL_CLIENT;
	// An eventfd and its like have no type.
	bool may_block = S_ISFIFO(status.st_mode) || !(status.st_mode & S_IFMT);
	return may_block ? CHANNEL_PIPE : CHANNEL_FILE;
}

void descriptors_note_accept(int listener, int fd)
{
	if (!descriptors_recall(listener))
		clients_note_listener(listener);
	descriptors_remember(listener, CHANNEL_CLIENT);
	descriptors_remember(fd, CHANNEL_CLIENT);
}

// A native loop asks only which are sockets, and sees those being made. So a program that reads a
// thousand files costs no system call for each.
void descriptors_note_close(int fd)
{
	enum channel channel = descriptors_recall(fd);
	if (channel > CHANNEL_FILE || (channel && agent.loops.rules[0].follows_requests))
		descriptors_remember(fd, CHANNEL_UNKNOWN);
}

void descriptors_forget(void)
{
	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		if (descriptors_recall(fd))
			descriptors_remember(fd, CHANNEL_UNKNOWN);
}
