#include "guard/enter/unguarded.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "guard/enter/program.h"
#include "guard/inspect/sockets.h"
#include "guard/revise/builds.h"
#include "guard/tracee/target.h"

// On a host with many processes we look less often, to keep to a two-thousandth of a core.
#define SHORTEST_GAP_NS (NS_PER_S / 2)
#define LONGEST_GAP_NS (5 * NS_PER_S)
#define CPU_DIVISOR 2000

void unguarded_search_free(struct unguarded_search *search)
{
	vec_free(&search->seen);
	vec_free(&search->outsiders);
	vec_free(&search->leader.listeners);
}

static bool is_member(const struct shmem *shmem, pid_t pid)
{
	AUTO_MAPS maps_vec ranges = mapped_read(pid);
	return mapped_has_slots(&ranges, shmem->slots_inode);
}

static pid_t parent_of(pid_t pid)
{
	struct proc_stat stat;
	return proc_read_stat(pid, pid, &stat) ? stat.parent : 0;
}

static const struct outsider *find_outsider(const struct unguarded_search *search, pid_t pid)
{
	VEC_EACH(outsider, &search->outsiders)
		if (outsider->pid == pid)
			return outsider;
	return NULL;
}

// An upgrade may rename the old file, so the parent's name alone will not do.
static bool runs_program(const struct unguarded_search *search, pid_t pid)
{
	AUTO_FREE char *path = target_executable(pid);
	if (!path || search->program)
		return path && builds_share_name(path, search->program);
	AUTO_FREE char *parents = target_executable(parent_of(pid));
	return parents && strcmp(path, parents) == 0;
}

static bool listens(pid_t pid)
{
	AUTO_VEC u64_vec listeners = sockets_listeners(pid);
	return listeners.count;
}

static bool has_inherited_listener(const struct unguarded_search *search, pid_t pid)
{
	AUTO_VEC u64_vec listeners = sockets_listeners(pid);
	VEC_EACH(inode, &listeners)
		if (u64_set_has(&search->leader.listeners, *inode))
			return true;
	return false;
}

static bool is_namesake(const struct unguarded_search *search, pid_t pid)
{
	pid_t parent = runs_program(search, pid) ? parent_of(pid) : 0;
	if (!parent || (search->root != getpid() && proc_descends_from(pid, getpid()))) // A hook.
		return false;
	// Its parent may have ended already.
	return find_outsider(search, parent) || is_member(search->shmem, parent) ||
	       (search->leader.listeners.count && has_inherited_listener(search, pid));
}

static void add_newcomers(struct unguarded_search *search)
{
	AUTO_VEC u32_vec earlier = search->seen;
	search->seen = proc_list("/proc");
	u32_vec_make_set(&search->seen);
	VEC_EACH(pid, &search->seen) {
		if (u32_set_has(&earlier, *pid))
			continue;
		struct outsider outsider = { (pid_t)*pid,
					     .is_namesake = is_namesake(search, (pid_t)*pid) };
		if (outsider.is_namesake ||
		    (search->awaits_load && proc_descends_from(outsider.pid, search->root)))
			vec_push(&search->outsiders, outsider);
	}
}

// The longer a process has run, the less likely it is to start listening.
static bool is_due(uint32_t looks)
{
	return !(looks & (looks - 1));
}

static pid_t find_leader(const struct unguarded_search *search)
{
	VEC_EACH(pid, &search->seen)
		if (runs_program(search, (pid_t)*pid) && is_member(search->shmem, (pid_t)*pid) &&
		    !is_member(search->shmem, parent_of((pid_t)*pid)))
			return (pid_t)*pid;
	return 0;
}

static void watch_leader(struct unguarded_search *search)
{
	struct leader *leader = &search->leader;
	struct stat file = { 0 };
	if (!leader->pid || !target_stat_executable(leader->pid, &file)) {
		leader->pid = find_leader(search);
		leader->looks = 0;
		target_stat_executable(leader->pid, &file);
	} else if (file.st_ino != leader->executable) { // It has upgraded itself by exec.
		vec_push(&search->outsiders, { leader->pid, .is_namesake = true });
	}
	leader->executable = file.st_ino;
	if (leader->pid && is_due(++leader->looks)) {
		vec_free(&leader->listeners);
		leader->listeners = sockets_listeners(leader->pid);
	}
}

// Returns whether it is worth another look.
static bool examine(const struct unguarded_search *search, struct outsider *outsider)
{
	pid_t pid = outsider->pid;
	if (!u32_set_has(&search->seen, pid) || !(outsider->is_namesake || search->awaits_load))
		return false;
	uint32_t looks =
		++outsider->looks; // At the first, its loader may not have reached the agent.
	if (!outsider->is_unguarded && (looks == 1 || !is_due(looks)))
		return true;
	outsider->is_unguarded = false;
	// A launcher may yet become another program.
	if (!proc_is_alive(pid, pid) || is_member(search->shmem, pid))
		return search->awaits_load;
	outsider->is_namesake = outsider->is_namesake && runs_program(search, pid);
	outsider->listens = outsider->listens || listens(pid);
	outsider->is_unguarded =
		outsider->listens || (outsider->is_namesake && !search->shmem->attached);
	return true;
}

bool unguarded_search_step(struct unguarded_search *search)
{
	if (clock_now_ns() < search->next_ns)
		return false;
	int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	add_newcomers(search);
	if (search->program)
		watch_leader(search);
	vec_keep_if(outsider, &search->outsiders, examine(search, outsider));
	int64_t gap_ns = CPU_DIVISOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	search->next_ns = clock_now_ns() + MIN(MAX(gap_ns, SHORTEST_GAP_NS), LONGEST_GAP_NS);
	return true;
}

size_t unguarded_count(const struct unguarded_search *search)
{
	size_t count = 0;
	VEC_EACH(outsider, &search->outsiders)
		count += outsider->is_unguarded;
	return count;
}

static void warn_of_stranger(pid_t pid)
{
	AUTO(image_free) struct image *image = NULL;
	struct error *reason = program_identify(pid, &image)
				       ?: error_new("it runs %s, which has no agent", image->path);
	error_print(error_hint(
		error_wrap(reason, "warning: process %d listens for clients, but goes unguarded",
			   pid),
		"Attach to that process, and not to its launcher."));
}

void unguarded_warn(struct unguarded_search *search, const struct outsider *outsider)
{
	if (!outsider->is_unguarded || search->has_warned)
		return;
	search->has_warned = true;
	if (!outsider->is_namesake)
		return warn_of_stranger(outsider->pid);
	AUTO_FREE char *message = xasprintf(
		"warning: the program has run itself again without the agent, so process %d goes unguarded",
		outsider->pid);
	notice_with_detail(
		message,
		outsider->listens && search->follows
			? "If it is taking over, it will be guarded once the old processes have ended."
			: "Start the program without perfguard, and use 'perfguard attach PID'.");
}

pid_t unguarded_find_successor(struct unguarded_search *search)
{
	add_newcomers(search);
	VEC_EACH(outsider, &search->outsiders)
		if (outsider->is_namesake && !find_outsider(search, parent_of(outsider->pid)) &&
		    runs_program(search, outsider->pid) && listens(outsider->pid))
			return outsider->pid;
	return 0;
}
