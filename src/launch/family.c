#include "launch/family.h"

#include "base/proc.h"
#include "base/relay.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct error *family_start(const struct program *program, const char *setting, struct family *out)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	struct error *err =
		relay_open(&out->signals) ?: program_spawn(program, setting, getpid(), &out->child);
	if (!err)
		fcntl(out->signals, F_SETFL, O_NONBLOCK);
	return err;
}

void family_free(struct family *family)
{
	close_fd(&family->signals);
	vec_free(&family->told);
}

// /proc/PID/task/TID/children is not in every kernel.
static u32_vec list_children(void)
{
	u32_vec processes = proc_list("/proc");
	size_t kept = 0;
	VEC_EACH(pid, &processes) {
		struct proc_stat stat;
		if (proc_read_stat((pid_t)*pid, (pid_t)*pid, &stat) && stat.parent == getpid())
			processes.items[kept++] = *pid;
	}
	processes.count = kept;
	return processes;
}

static void pass_on(struct family *family, const struct signalfd_siginfo *signal)
{
	bool is_only_ours = relay_is_only_ours(signal), asks_to_end = relay_asks_to_end(signal);
	if (!is_only_ours && !(asks_to_end && signal->ssi_code == SI_KERNEL))
		return;
	if (family->child && is_only_ours)
		relay_send(family->child, signal);
	if (asks_to_end) {
		family->end_signal = (int)signal->ssi_signo;
		family->spares_our_group = !is_only_ours;
		family->told.count = 0;
	} else if (!family->child) {
		AUTO_VEC u32_vec orphans = list_children();
		VEC_EACH(orphan, &orphans)
			relay_send((pid_t)*orphan, signal);
	}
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
	bool has_changed = false;
	for (struct signalfd_siginfo signal; relay_read(family->signals, &signal);
	     has_changed = true)
		pass_on(family, &signal);
	int status;
	for (pid_t pid; has_changed && (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		if (pid == family->child && relay_follow_status(status)) {
			family->child = 0;
			family->status = status;
		}
	}
	if (has_changed && family->end_signal && !family->child)
		end_orphans(family);
}

bool family_has_children(void)
{
	siginfo_t child;
	return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}
