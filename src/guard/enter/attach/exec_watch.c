#include "guard/enter/attach/exec_watch.h"

#include "guard/tracee/target.h"

#include <fcntl.h>

struct exec_watch exec_watch_open(pid_t pid, const char *executable)
{
	AUTO_FREE char *folder = xasprintf("/proc/%d", pid);
	AUTO_FREE char *memory = xasprintf("/proc/%d/mem", target_live_thread(pid));
	struct exec_watch watch = { .pid = pid };
	watch.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	watch.memory = open(memory, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *current = target_executable(pid);
	watch.is_stale = current && strcmp(current, executable) != 0;
	return watch;
}

void exec_watch_close(struct exec_watch *watch)
{
	close_fd(&watch->folder);
	close_fd(&watch->memory);
}

char *exec_watch_new_program(const struct exec_watch *watch)
{
	char byte;
	bool is_over = watch->is_stale || pread(watch->memory, &byte, 1, 0) == 0;
	if (!is_over || faccessat(watch->folder, "stat", F_OK, 0) < 0)
		return NULL;
	return target_executable(watch->pid);
}

bool exec_watch_has_fired(const struct exec_watch *watch)
{
	AUTO_FREE char *program = exec_watch_new_program(watch);
	return program != NULL;
}
