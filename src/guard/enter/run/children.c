#include "guard/enter/run/children.h"

#include "base/proc.h"
#include "base/relay.h"

#include <sys/prctl.h>
#include <sys/wait.h>

struct error *children_start(const struct program *program, const char *setting,
			     struct children *out)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	return relay_open(&out->signals) ?: program_spawn(program, setting, &out->child);
}

void children_free(struct children *children)
{
	close_fd(&children->signals);
	vec_free(&children->signalled);
}

// The relay's listener can be a child of another thread.
static bool has_child(idtype_t kind, id_t id)
{
	siginfo_t child;
	return waitid(kind, id, &child, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0;
}

// /proc/PID/task/TID/children is not in every kernel.
static u32_vec list_children(void)
{
	u32_vec processes = proc_list("/proc");
	vec_keep_if(pid, &processes, has_child(P_PID, *pid));
	return processes;
}

static void pass_on(struct children *children, const struct relay_signal *signal)
{
	if (children->child)
		relay_pass_on(children->child, signal);
	if (signal->is_from_within)
		return;
	if (relay_asks_to_end(signal)) {
		children->end_signal = (int)signal->info.ssi_signo;
		children->spares_our_group =
			signal->scope == SCOPE_GROUP || signal->info.ssi_code == SI_KERNEL;
		children->signalled.count = 0;
	} else if (!children->child) {
		AUTO_VEC u32_vec orphans = list_children();
		VEC_EACH(orphan, &orphans)
			relay_pass_on((pid_t)*orphan, signal);
	}
}

// Returns whether there were any.
static bool take_signals(struct children *children)
{
	bool has_any = false;
	for (struct relay_signal signal; relay_read(children->signals, &signal); has_any = true)
		pass_on(children, &signal);
	return has_any;
}

// Only once the child has gone: until then, an orphan may be one that it is about to stop itself.
static void end_orphans(struct children *children)
{
	AUTO_VEC u32_vec orphans = list_children();
	VEC_EACH(orphan, &orphans) {
		if (u32_set_has(&children->signalled, *orphan) ||
		    (children->spares_our_group && getpgid((pid_t)*orphan) == getpgrp()))
			continue;
		kill((pid_t)*orphan, children->end_signal);
		vec_push(&children->signalled, *orphan);
		u32_vec_make_set(&children->signalled);
	}
}

void children_step(struct children *children)
{
	if (!take_signals(children))
		return;
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (pid == children->child && relay_follow_status(status)) {
			children->child = 0;
			children->status = status;
			take_signals(children);
		}
	}
	if (children->end_signal && !children->child)
		end_orphans(children);
}

bool children_remain(void)
{
	return has_child(P_ALL, 0);
}
