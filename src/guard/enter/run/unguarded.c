#include "guard/enter/run/unguarded.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/proc.h"
#include "binary/elf/system.h"
#include "guard/link/mapped.h"

#define FIRST_LOOK_NS NS_PER_S
#define SECOND_LOOK_NS (NS_PER_S / 2)
#define LAST_LOOK_NS (60 * NS_PER_S)

static bool is_member(const struct shmem *shmem, pid_t pid)
{
	AUTO_MAPS maps_vec ranges = mapped_read(pid);
	return mapped_has_slots(&ranges, shmem->slots_inode);
}

static bool is_unguarded(const struct shmem *shmem, pid_t pid)
{
	struct proc_stat stat;
	AUTO_FREE char *executable = file_read_link("/proc/%d/exe", pid);
	if (!executable || !proc_read_stat(pid, pid, &stat))
		return false;
	AUTO_FREE char *parents = file_read_link("/proc/%d/exe", stat.parent);
	if (!parents || strcmp(executable, parents) != 0 || !is_member(shmem, stat.parent))
		return false;
	AUTO_MAPS maps_vec ranges = mapped_read(pid);
	return ranges.count && !mapped_find(&ranges, AGENT_FILE);
}

static pid_t find_unguarded(const struct shmem *shmem)
{
	AUTO_VEC u32_vec processes = proc_list("/proc");
	VEC_EACH(pid, &processes)
		if (is_unguarded(shmem, (pid_t)*pid))
			return (pid_t)*pid;
	return 0;
}

static void warn_of(pid_t pid)
{
	AUTO_FREE char *message = xasprintf(
		"warning: the program has run itself again without the agent, so process %d goes unguarded",
		pid);
	notice_with_detail(message,
			   "Start the program without perfguard, and use 'perfguard attach PID'.");
}

void unguarded_search_step(struct unguarded_search *search, const struct shmem *shmem,
			   int64_t now_ns)
{
	if (!search->start_ns)
		*search = (struct unguarded_search){ now_ns, now_ns + FIRST_LOOK_NS };
	if (now_ns < search->next_ns)
		return;
	// It must be seen twice, since at first its loader may not have reached the agent.
	if (search->candidate && is_unguarded(shmem, search->candidate)) {
		warn_of(search->candidate);
		search->next_ns = INT64_MAX;
		return;
	}
	int64_t age_ns = now_ns - search->start_ns;
	search->candidate = find_unguarded(shmem);
	if (age_ns > LAST_LOOK_NS)
		search->next_ns = INT64_MAX;
	else
		search->next_ns = now_ns + (search->candidate ? SECOND_LOOK_NS : 3 * age_ns);
}
