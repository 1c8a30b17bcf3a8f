#include "base/notice.h"

#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

enum { TIMEOUT_MS = 50 };

static bool may_block = true;

void notice_never_block(void)
{
	may_block = false;
}

// Were we to fill a pipe that nobody drains, the program's next write to it would block.
static bool is_backed_up(void)
{
	int capacity = fcntl(STDERR_FILENO, F_GETPIPE_SZ), unread;
	return capacity > 0 && ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 &&
	       unread > capacity / 4;
}

static bool has_room(void)
{
	if (is_backed_up())
		poll(NULL, 0, TIMEOUT_MS);
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	return !is_backed_up() && poll(&output, 1, TIMEOUT_MS) == 1;
}

void notice_with_detail(const char *message, const char *detail)
{
	AUTO_FREE char *first = text_printable(message);
	AUTO_FREE char *second = text_printable(detail ? detail : "");
	AUTO_FREE char *lines = detail ? xasprintf("perfguard: %s\n           %s\n", first, second)
				       : xasprintf("perfguard: %s\n", first);
	// After POLLOUT, only a write of up to PIPE_BUF is sure not to block.
	size_t length = MIN(strlen(lines), PIPE_BUF);
	lines[length - 1] = '\n';
	if ((may_block || has_room()) && write(STDERR_FILENO, lines, length) < 0)
		return; // There is nowhere left to complain.
}

void notice(const char *format, ...)
{
	char message[4096];
	FORMAT_INTO(message, format);
	notice_with_detail(message, NULL);
}
