#include "guard/enter/attach/ptracer.h"

#include "base/clock.h"
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define BATCH_NS (100 * NS_PER_MS) // The supervisor does nothing else meanwhile.
#define BURST_NS (50 * NS_PER_MS)  // Of tries at one step, before the others get their turn.
#define JOB_NS (2 * NS_PER_S)	   // Even if it advances, since the process could feign that.
#define LINGER_NS (100 * NS_PER_MS)
enum { GAP_MS = 2 }; // Between two pauses of one process.

static step *const *const steps_of[] = {
	[JOB_LOAD] = (step *const[]){ step_load, step_clear, NULL },
	[JOB_ENTER] = (step *const[]){ step_load, step_clear, step_check_filters, step_join,
				       step_retire, step_patch, NULL },
	[JOB_LEAVE] = (step *const[]){ step_leave, step_retire, NULL },
};

// One job, as it runs.
struct run {
	pid_t pid;
	struct step_state state;
	int64_t deadline_ns;
	bool must_end; // It is out of time, or some thread is still ours.
};

struct report {
	struct packed_error failure;
	int64_t pause_ns;
	bool lingers; // The child must stay, until a thread has stopped or ended its transfer.
};

// Two attaches must not both find the process free. Only who may trace it can open this file.
static struct error *lock(const struct target *target)
{
	if (flock(target->memory, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return target_try_later("another perfguard is entering or leaving it");
	return NULL;
}

// After this, an exec leaves us holding memory that reads as empty, so nothing more is done.
static struct error *open_target(pid_t pid, const struct attach_config *config, struct target *out)
{
	if (out->memory >= 0)
		return NULL;
	struct error *err = target_open(pid, out);
	bool is_ours = config->only_members
			       ? !out->ranges.count || steps_has_joined(out, config)
			       : target_match_program(pid, &config->executable) != RUNS_OTHER;
	if (is_ours)
		return err ?: target_find_agent(out, config->agent) ?: lock(out);
	error_free(err);
	return error_os(ESRCH, "cannot attach to process %d", pid);
}

// Returns false if we must end before any other thread is seized.
static bool let_go(struct threads *threads)
{
	threads_release(threads);
	return threads_finish(threads, clock_now_ns() + LINGER_NS) && !tracee_any_is_left();
}

// Repeats a step until it is done, or its turn is over. The target is opened again once a thread
// has been held, since its mappings may have changed.
static struct error *complete_step(step *next, struct run *run)
{
	struct step_state *state = &run->state;
	for (int64_t turn_end_ns = clock_now_ns() + BURST_NS;; poll(NULL, 0, GAP_MS)) {
		struct error *err =
			open_target(run->pid, state->config, &state->target) ?: next(state);
		bool has_held = state->threads.seized.count;
		run->must_end = !let_go(&state->threads) || clock_now_ns() > run->deadline_ns;
		if (err && err->code == EINPROGRESS) {
			err->code = EAGAIN;
			turn_end_ns = clock_now_ns() + BURST_NS;
		}
		if (run->must_end || (err && (err->code != EAGAIN || clock_now_ns() > turn_end_ns)))
			return err;
		if (err || has_held)
			target_close(&state->target);
		if (!error_discard(err))
			return NULL;
	}
}

// Returns whether another may follow.
static bool run_one(const struct ptracer_job *job, const struct attach_config *config, int output)
{
	struct run run = { job->pid, { config, { .memory = -1 } }, clock_now_ns() + JOB_NS };
	struct target *target = &run.state.target;
	struct threads *threads = &run.state.threads;
	*threads = (struct threads){ target, job->is_overdue };
	struct error *err = NULL;
	for (step *const *next = steps_of[job->kind]; *next && !err; next++)
		err = run.must_end ? target_try_later("it is slow to respond")
				   : complete_step(*next, &run);
	if (err && !proc_is_alive(job->pid, target_live_thread(job->pid))) {
		error_free(err); // Whatever failed, that was why.
		err = target_refusal(job->pid, ESRCH);
	}
	struct report report = { error_pack(err), threads->longest_pause_ns,
				 !threads_finish(threads, 0) };
	flock(target->memory, LOCK_UN);
	bool is_sent = write(output, &report, sizeof(report)) == sizeof(report);
	if (report.lingers) {
		// We may outlive the supervisor, and must not hold its output or its port.
		proc_close_descriptors(0, target->memory, -1);
		threads_finish(threads, INT64_MAX);
	}
	threads_free(threads);
	target_close(target);
	return is_sent && !report.lingers && !tracee_any_is_left();
}

static _Noreturn void run_in_child(const struct ptracer_job *jobs, size_t count,
				   const struct attach_config *config, int output)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	prctl(PR_SET_NAME, "perfguard-trace");
	// Threads are held for as long as we wait for a CPU. Only root may do this.
	setpriority(PRIO_PROCESS, 0, PRIO_MIN);
	int64_t end_ns = clock_now_ns() + BATCH_NS;
	for (size_t i = 0;
	     i < count && run_one(&jobs[i], config, output) && clock_now_ns() < end_ns; i++)
		continue;
	_exit(EXIT_SUCCESS);
}

// Returns how many came.
static size_t read_reports(int input, struct ptracer_job *jobs, size_t count, bool *lingers)
{
	size_t done = 0;
	for (struct report report;
	     done < count && !*lingers &&
	     TEMP_FAILURE_RETRY(read(input, &report, sizeof(report))) == sizeof(report);
	     done++) {
		jobs[done].err = error_unpack(&report.failure);
		jobs[done].pause_ns = report.pause_ns;
		*lingers = report.lingers;
	}
	return done;
}

size_t ptracer_run(struct ptracer_job *jobs, size_t count, const struct attach_config *config)
{
	int ends[2] = { -1, -1 };
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	AUTO_FD int input = ends[0], output = ends[1];
	if (child == 0)
		run_in_child(jobs, count, config, output);
	if (child < 0) {
		jobs->err = error_os(errno, "cannot start a process to trace with");
		return 1;
	}
	close_fd(&output);
	bool lingers = false;
	size_t done = read_reports(input, jobs, count, &lingers);
	if (!lingers)
		waitpid(child, NULL, 0);
	if (!done)
		jobs->err = error_hint(
			error_new("the process that was tracing process %d has been killed",
				  jobs->pid),
			"Allow ptrace and pidfd_getfd in perfguard's own seccomp filter.");
	return MAX(done, 1);
}
