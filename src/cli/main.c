#include "cli/command.h"

#include <fcntl.h>

// Otherwise a file that we open could become standard error, and have notices written into it.
// The program still finds them closed.
static void fill_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	fill_closed_streams();
	if (argc < 1)
		return EXIT_ERROR;
	argv[0] = "perfguard";
	return command_dispatch(&perfguard_command, argc, argv);
}
