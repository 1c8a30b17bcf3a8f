#include "agent/channels.h"

#include "agent/clients.h"
#include "agent/waits.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

// For each descriptor that we opened ourselves, its inode. That goes stale by itself upon close.
static uint32_t own_inodes[4096];
static int terminal_fd; // Standard input, until the program reads a terminal by another number.

static void note_own(int fd)
{
	struct stat status = { 0 };
	if (SYS(fstat, fd, &status) == 0)
		own_inodes[fd % LENGTH(own_inodes)] = status.st_ino;
}

static bool is_terminal(int fd)
{
	struct termios settings;
	unsigned number;
	// Only the master of a pseudo-terminal has a number, and what it reads is a child's output.
	return SYS(ioctl, fd, TCGETS, &settings) == 0 && SYS(ioctl, fd, TIOCGPTN, &number) < 0;
}

static bool describe_input(int fd, uint32_t *outcome)
{
	struct stat status = { 0 };
	if (SYS(fstat, fd, &status) < 0)
		return false;
	if (S_ISSOCK(status.st_mode))
		*outcome |= OUTCOME_SOCKET;
	if (S_ISCHR(status.st_mode) && is_terminal(fd))
		terminal_fd = fd;
	else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISBLK(status.st_mode))
		return false;
	else if (!(S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode)) || // Such as an eventfd.
		 own_inodes[fd % LENGTH(own_inodes)] == (uint32_t)status.st_ino)
		*outcome |= OUTCOME_OWN_FD;
	if (SYS(fcntl, fd, F_GETFL) & O_NONBLOCK)
		*outcome &= ~OUTCOME_MAY_BLOCK;
	return true;
}

static bool is_line_source(int fd)
{
	struct stat status = { 0 };
	return SYS(fstat, fd, &status) == 0 && (S_ISFIFO(status.st_mode) || is_terminal(fd));
}

bool channels_describe(const struct call *call, uint32_t *outcome)
{
	*outcome = waits_may_block(call) ? OUTCOME_MAY_BLOCK : 0;
	if (call_role(call->which) == ROLE_INPUT && !describe_input((int)call->args[0], outcome))
		return false;
	*outcome |= waits_for_pipes(call, LATEST_PIPES) << OUTCOME_PIPES_SHIFT;
	int fd = terminal_fd;
	if (!(*outcome & OUTCOME_OWN_FD) && waits_for_fd(call, fd) && is_line_source(fd))
		*outcome |= OUTCOME_TERMINAL | (uint32_t)fd << OUTCOME_FD_SHIFT;
	else
		*outcome |= ((uint32_t)call->args[0] + 1) << OUTCOME_FD_SHIFT;
	if (call_traits(call->which)->fds == FDS_LISTENER)
		clients_note_listener((int)call->args[0]);
	if (!(*outcome & OUTCOME_OWN_FD) && clients_are_awaited(call))
		*outcome |= OUTCOME_CLIENT;
	return true;
}

static void note_opened(const struct call *call, int result)
{
	enum call_fds fds = call_traits(call->which)->fds;
	if (fds == FDS_STREAM) {
		note_own((int)call->args[0]);
	} else if (result == 0) {
		const int *pair = (const int *)call->args[fds == FDS_SOCKETS ? 3 : 0];
		note_own(pair[0]);
		note_own(pair[1]);
	}
}

uint32_t channels_note_result(const struct call *call, long result)
{
	bool is_accept = call_traits(call->which)->fds == FDS_LISTENER;
	switch (call_role(call->which)) {
	case ROLE_INPUT:
		if ((int)result < 0)
			return 0;
		return (int)result > 0 || is_accept ? OUTCOME_WOKEN | OUTCOME_GOT_INPUT
						    : OUTCOME_WOKEN;
	case ROLE_POLL:
		return (int)result > 0 ? OUTCOME_WOKEN : 0;
	case ROLE_WAIT: // Some return ETIMEDOUT and some set it.
		if ((int)result == ETIMEDOUT || ((int)result < 0 && errno != EINTR))
			return 0;
		return OUTCOME_WOKEN;
	case ROLE_OPEN:
		note_opened(call, (int)result);
		return 0;
	default:
		return 0;
	}
}
