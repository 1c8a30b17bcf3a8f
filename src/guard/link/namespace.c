#include "guard/link/namespace.h"

#include "base/proc.h"

#include <sys/stat.h>

ino_t namespace_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/ns/pid", pid);
	struct stat status;
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

static bool is_thread(const struct pid_namespace *inner, pid_t ours, pid_t theirs)
{
	return namespace_of(ours) == inner->inode && proc_innermost_id(ours) == theirs;
}

// From the end, since it is new threads that are asked for.
static pid_t search(const struct pid_namespace *inner, u32_vec candidates, pid_t theirs)
{
	pid_t found = 0;
	for (size_t i = candidates.count; i-- && !found;)
		if (is_thread(inner, (pid_t)candidates.items[i], theirs))
			found = (pid_t)candidates.items[i];
	vec_free(&candidates);
	return found;
}

void namespace_translate(struct pid_namespace *inner, pid_t *pid, pid_t *tid)
{
	enum { MOST_REMEMBERED = 4096 };
	pid_t process = (pid_t)map_get(&inner->processes, *pid);
	if (!process || !is_thread(inner, process, *pid))
		process = search(inner, proc_list("/proc"), *pid);
	if (inner->processes.count > MOST_REMEMBERED)
		map_free(&inner->processes);
	if (process)
		*map_at(&inner->processes, *pid) = process;
	*tid = search(inner, proc_list("/proc/%d/task", process), *tid);
	*pid = process;
}

pid_t namespace_find_thread(pid_t pid, pid_t theirs)
{
	struct pid_namespace inner = { namespace_of(pid) };
	if (inner.inode == namespace_of(getpid()))
		return proc_is_alive(pid, theirs) ? theirs : 0;
	return search(&inner, proc_list("/proc/%d/task", pid), theirs);
}
