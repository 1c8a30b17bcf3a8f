#include "guard/enter/run/family.h"

#include "base/proc.h"
#include "base/relay.h"

#include <sys/prctl.h>
#include <sys/wait.h>

struct error *family_start(const struct program *program, const char *setting, struct family *out)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	return relay_open(&out->signals) ?: program_spawn(program, setting, &out->child);
}

void family_free(struct family *family)
{
	close_fd(&family->signals);
	vec_free(&family->told);
}

// The relay's witness can be a child of another thread.
static bool has_child(idtype_t kind, id_t id)
{
	siginfo_t child;
	return waitid(kind, id, &child, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD) == 0;
}

// /proc/PID/task/TID/children is not in every kernel.
static u32_vec list_children(void)
{
	u32_vec processes = proc_list("/proc");
	size_t kept = 0;
	VEC_EACH(pid, &processes)
		if (has_child(P_PID, *pid))
			processes.items[kept++] = *pid;
	processes.count = kept;
	return processes;
}

static void pass_on(struct family *family, const struct relay_signal *signal)
{
	if (family->child)
		relay_pass_on(family->child, signal);
	if (signal->is_from_within)
		return;
	if (relay_asks_to_end(signal)) {
		family->end_signal = (int)signal->info.ssi_signo;
		family->spares_our_group =
			signal->scope == SCOPE_GROUP || signal->info.ssi_code == SI_KERNEL;
		family->told.count = 0;
	} else if (!family->child) {
		AUTO_VEC u32_vec orphans = list_children();
		VEC_EACH(orphan, &orphans)
			relay_pass_on((pid_t)*orphan, signal);
	}
}

// Returns whether there were any.
static bool take_signals(struct family *family)
{
	bool has_any = false;
	for (struct relay_signal signal; relay_read(family->signals, &signal); has_any = true)
		pass_on(family, &signal);
	return has_any;
}

// Only once the child has gone: until then, an orphan may be one that it is about to stop itself.
static void end_orphans(struct family *family)
{
	AUTO_VEC u32_vec orphans = list_children();
	VEC_EACH(orphan, &orphans) {
		if (u32_set_has(&family->told, *orphan) ||
		    (family->spares_our_group && getpgid((pid_t)*orphan) == getpgrp()))
			continue;
		kill((pid_t)*orphan, family->end_signal);
		vec_push(&family->told, *orphan);
		u32_vec_make_set(&family->told);
	}
}

void family_tend(struct family *family)
{
	if (!take_signals(family))
		return;
	int status;
	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (pid == family->child && relay_follow_status(status)) {
			family->child = 0;
			family->status = status;
			take_signals(family);
		}
	}
	if (family->end_signal && !family->child)
		end_orphans(family);
}

bool family_has_children(void)
{
	return has_child(P_ALL, 0);
}
