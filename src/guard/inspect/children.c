#include "guard/inspect/children.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"

#define TICK_NS (10 * NS_PER_MS) // The kernel rounds a start down to one of these.
enum { MOST_SEEN = 16, INTERVAL_DIVISOR = 8 };

static void note(struct children_seen *children, pid_t pid, const struct proc_stat *stat)
{
	struct child_seen *child = NULL;
	VEC_EACH(known, &children->seen)
		child = known->pid == pid ? known : child;
	if (!child && children->seen.count < MOST_SEEN)
		child = vec_push(&children->seen, { pid });
	if (child) // Until its exec it has its parent's name.
		memcpy(child->name, stat->name, sizeof(child->name));
}

// The list has the oldest first, and a server's own workers may be many.
static void add_new(struct children_seen *children, pid_t pid, pid_t tid, int64_t since_ns,
		    u32_vec *found)
{
	char list[4096];
	file_read_into(list, sizeof(list), "/proc/%d/task/%d/children", pid, tid);
	for (char *end = strrchr(list, ' '); end && found->count < MOST_SEEN;) {
		*end = '\0';
		end = strrchr(list, ' ');
		pid_t child = (pid_t)strtol(end ?: list, NULL, 10);
		struct proc_stat stat;
		if (!proc_read_stat(child, child, &stat))
			continue;
		if (stat.start_ns + TICK_NS < since_ns)
			break;
		note(children, child, &stat);
		vec_push(found, child);
	}
}

void children_look(struct children_seen *children, pid_t pid, pid_t tid, int64_t start_ns)
{
	int64_t now_ns = clock_now_ns(), age_ns = now_ns - start_ns;
	if (now_ns < children->next_ns)
		return;
	children->next_ns = now_ns + age_ns / INTERVAL_DIVISOR;
	int64_t since_ns = clock_ns(CLOCK_BOOTTIME) - age_ns;
	AUTO_VEC u32_vec found = { 0 };
	add_new(children, pid, tid, since_ns, &found);
	for (size_t i = 0; i < found.count; i++)
		add_new(children, (pid_t)found.items[i], (pid_t)found.items[i], since_ns, &found);
}
