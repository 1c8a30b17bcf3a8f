#include "base/notice.h"

#include "base/text.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void notice_with_detail(const char *message, const char *detail)
{
	AUTO_FREE char *first = text_printable(message);
	AUTO_FREE char *second = text_printable(detail ? detail : "");
	AUTO_FREE char *lines = detail ? xasprintf("perfguard: %s\n           %s\n", first, second)
				       : xasprintf("perfguard: %s\n", first);
	// A pipe that nobody drains must not hold up the store.
	struct pollfd output = { .fd = STDERR_FILENO, .events = POLLOUT };
	if (poll(&output, 1, 50) == 1 && write(STDERR_FILENO, lines, strlen(lines)) < 0)
		return; // There is nowhere left to complain.
}

void notice(const char *format, ...)
{
	char message[4096];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	notice_with_detail(message, NULL);
}
