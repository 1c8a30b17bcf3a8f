#include "guard/enter/attach/incarnation.h"

#include "base/file.h"
#include "guard/tracee/target.h"

#include <fcntl.h>

char *incarnation_executable(pid_t pid)
{
	static const char deleted[] = " (deleted)";
	char *path = file_read_link("/proc/%d/exe", target_live_thread(pid));
	size_t length = path ? strlen(path) : 0;
	if (length > strlen(deleted) && strcmp(path + length - strlen(deleted), deleted) == 0)
		path[length - strlen(deleted)] = '\0';
	return path;
}

struct incarnation incarnation_open(pid_t pid, const char *executable)
{
	AUTO_FREE char *folder = xasprintf("/proc/%d", pid);
	AUTO_FREE char *memory = xasprintf("/proc/%d/mem", target_live_thread(pid));
	struct incarnation incarnation = { .pid = pid };
	incarnation.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	incarnation.memory = open(memory, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *current = incarnation_executable(pid);
	incarnation.is_stale = current && strcmp(current, executable) != 0;
	return incarnation;
}

void incarnation_close(struct incarnation *incarnation)
{
	close_fd(&incarnation->folder);
	close_fd(&incarnation->memory);
}

char *incarnation_successor(const struct incarnation *incarnation)
{
	char byte;
	bool is_over = incarnation->is_stale || pread(incarnation->memory, &byte, 1, 0) == 0;
	if (!is_over || faccessat(incarnation->folder, "stat", F_OK, 0) < 0)
		return NULL;
	return incarnation_executable(incarnation->pid);
}

bool incarnation_is_replaced(const struct incarnation *incarnation)
{
	AUTO_FREE char *successor = incarnation_successor(incarnation);
	return successor != NULL;
}
