#include "report/live/hook.h"

#include "base/clock.h"
#include "base/exec.h"
#include "base/map.h"
#include "base/notice.h"
#include "base/rate_limit.h"
#include "base/text.h"
#include "report/format.h"
#include "report/words.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
#define MEMORY_NS (3600 * NS_PER_S) // Of how often each problem has come.
#define EXIT_GRACE_NS NS_PER_S	    // For the commands that still run when we end.

enum {
	DEFAULT_PER_MINUTE = 10,
	MOST_AT_ONCE = 16,
	RARE_RATIO = 8,
	POLL_MS = 20,
};

// In memory that the job's process shares with us. The command never gets our standard error: it
// could fill the program's pipe, or keep that pipe's reader waiting.
struct hook_outcome {
	enum hook_result result;
	char failure[128];
	char output[512];
};

struct job {
	pid_t pid;
	struct hook_outcome *outcome;
};

struct hook_runner {
	struct hook_config *hook;
	struct run_origin origin; // But for the host.
	struct rate_limit limit;
	struct map repeats; // By problem.
	uint64_t most_repeats;
	int64_t forget_ns;
	VEC(struct job) jobs;
};

static struct error *open_runner(struct sink *sink, const struct sink_context *context)
{
	struct hook_config *hook = sink->options;
	hook->per_minute = hook->per_minute ?: DEFAULT_PER_MINUTE;
	hook->timeout_ns = hook->timeout_ns ?: DEFAULT_TIMEOUT_NS;
	struct hook_runner *runner = sink->state = xcalloc(1, sizeof(*runner));
	*runner = (struct hook_runner){ hook, { .store = context->store_path } };
	runner->limit = (struct rate_limit){ hook->per_minute / 60.0, hook->per_minute };
	return NULL;
}

static void detach_from_supervisor(void)
{
	prctl(PR_SET_NAME, "perfguard-hook");
	closefrom(STDIN_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

// A file in memory, which unlike a pipe takes it all whether or not the command reads. Or -1.
static int write_input(struct run_origin origin, struct incident *incident)
{
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof(host) - 1);
	origin.host = host;
	int fd = memfd_create("incident", MFD_CLOEXEC);
	struct report report = { .out = fd < 0 ? NULL : fdopen(fd, "w"), .origin = origin };
	if (!report.out)
		return -1;
	json_format.add(&report, &incident);
	return fseek(report.out, 0, SEEK_SET) == 0 ? fd : -1;
}

// In a process group of its own, so that all that it starts can be ended with it.
static pid_t start_command(const char *command, int input, int output)
{
	pid_t child = fork();
	if (child >= 0)
		setpgid(child, child);
	if (child != 0)
		return child;
	dup2(input, STDIN_FILENO);
	dup2(output, STDOUT_FILENO);
	dup2(output, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1); // libdw leaves its debug files open.
	execl("/bin/sh", "sh", "-c", command, NULL);
	_exit(EXIT_NOT_FOUND);
}

// Keeps the start of the output.
static void read_output(int *fd, struct hook_outcome *outcome, int timeout_ms)
{
	if (poll(&(struct pollfd){ *fd, POLLIN }, 1, timeout_ms) < 1)
		return;
	char text[1 << 16];
	ssize_t got = read(*fd, text, sizeof(text));
	size_t kept = strlen(outcome->output);
	if (got > 0)
		snprintf(outcome->output + kept, sizeof(outcome->output) - kept, "%.*s", (int)got,
			 text);
	else
		close_fd(fd);
}

#define SET_FAILURE(outcome, ...) \
	snprintf((outcome)->failure, sizeof((outcome)->failure), __VA_ARGS__)

static void wait_for_command(pid_t child, int output, int64_t timeout_ns,
			     struct hook_outcome *outcome)
{
	int status;
	for (int64_t deadline_ns = clock_now_ns() + timeout_ns;
	     waitpid(child, &status, WNOHANG) == 0;) {
		if (clock_now_ns() >= deadline_ns) {
			kill(-child, SIGKILL);
			waitpid(child, NULL, 0);
			outcome->result = RESULT_TIMED_OUT;
			SET_FAILURE(outcome,
				    "was killed after %s; --on-incident-timeout allows it more",
				    DURATION((double)timeout_ns));
			return;
		}
		read_output(&output, outcome, POLL_MS);
	}
	read_output(&output, outcome, 0);
	if (status == 0)
		outcome->result = RESULT_SUCCEEDED;
	else if (WIFEXITED(status))
		SET_FAILURE(outcome, "exited with status %d", WEXITSTATUS(status));
	else
		SET_FAILURE(outcome, "died of signal %d", WTERMSIG(status));
}

static void run_job(const struct hook_runner *runner, struct incident *incident,
		    struct hook_outcome *outcome)
{
	detach_from_supervisor();
	alarm(DEFAULT_TIMEOUT_NS / NS_PER_S); // Debug files may lie on a disk that hangs.
	int input = write_input(runner->origin, incident), ends[2];
	alarm(0);
	pid_t child = -1;
	if (input >= 0 && pipe2(ends, O_CLOEXEC) == 0)
		child = start_command(runner->hook->command, input, ends[1]);
	if (child < 0) {
		SET_FAILURE(outcome, "could not start: %s", strerror(errno));
		return;
	}
	close(ends[1]);
	wait_for_command(child, ends[0], runner->hook->timeout_ns, outcome);
}

// Returns 0 or an errno.
static int start_job(struct hook_runner *runner, struct incident *incident)
{
	struct hook_outcome *outcome = mmap(NULL, sizeof(*outcome), PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (outcome == MAP_FAILED)
		return errno;
	*outcome = (struct hook_outcome){ RESULT_FAILED, "was cut short" };
	pid_t child = fork();
	if (child == 0) {
		run_job(runner, incident, outcome);
		_exit(EXIT_SUCCESS);
	}
	if (child < 0) {
		int code = errno;
		munmap(outcome, sizeof(*outcome));
		return code;
	}
	vec_push(&runner->jobs, { child, outcome });
	return 0;
}

// In one notice, since each may have to wait for room.
static void print_outcome(struct hook_outcome *outcome)
{
	char *output = outcome->output;
	for (char *at; (at = strpbrk(output, "\n\t"));)
		*at = at[1] ? ' ' : '\0';
	bool has_failed = outcome->result != RESULT_SUCCEEDED;
	AUTO_FREE char *message =
		xasprintf("the --on-incident command %s", has_failed ? outcome->failure : "said:");
	if (has_failed || *output)
		notice_with_detail(message, *output ? output : NULL);
}

// Passes on what the finished commands said. Returns whether any are left.
static bool reap_jobs(void *state)
{
	struct hook_runner *runner = state;
	for (size_t i = runner->jobs.count; i--;) {
		struct job *job = &runner->jobs.items[i];
		if (waitpid(job->pid, NULL, WNOHANG) == 0)
			continue;
		runner->hook->results[job->outcome->result]++;
		print_outcome(job->outcome);
		munmap(job->outcome, sizeof(*job->outcome));
		*job = runner->jobs.items[--runner->jobs.count];
	}
	return runner->jobs.count > 0;
}

// A rare problem counts as twice the usual size at least, so that repeats are dropped first.
static bool is_within_rate(struct hook_runner *runner, const struct incident *incident)
{
	int64_t now_ns = clock_now_ns();
	if (now_ns >= runner->forget_ns) {
		map_free(&runner->repeats);
		runner->most_repeats = 0;
		runner->forget_ns = now_ns + MEMORY_NS;
	}
	uint64_t count = ++*map_at(&runner->repeats, words_problem(incident));
	runner->most_repeats = MAX(runner->most_repeats, count);
	bool is_rare = runner->most_repeats >= RARE_RATIO * count;
	int64_t least_ns = is_rare ? (int64_t)(2 * runner->limit.usual_size) : 0;
	return rate_limit_take(&runner->limit, now_ns, MAX(incident->elapsed_ns, least_ns));
}

static void announce(void *state, struct incident *incident, const struct run_facts *run)
{
	struct hook_runner *runner = state;
	runner->origin.program = run->program;
	runner->origin.program_id = run->program_id;
	reap_jobs(runner);
	if (runner->jobs.count == MOST_AT_ONCE || !is_within_rate(runner, incident)) {
		runner->hook->results[RESULT_SKIPPED]++;
		NOTICE_ONCE(
			"the --on-incident command is skipped for some incidents: it may run %d times a minute (--on-incident-rate), and %d at once",
			(int)runner->hook->per_minute, MOST_AT_ONCE);
		return;
	}
	int code = start_job(runner, incident);
	if (code) {
		error_print(error_os(code, "cannot start the --on-incident command"));
		runner->hook->results[RESULT_FAILED]++;
	}
}

static void close_runner(void *state)
{
	struct hook_runner *runner = state;
	for (int64_t deadline_ns = clock_now_ns() + EXIT_GRACE_NS;
	     reap_jobs(runner) && clock_now_ns() < deadline_ns;)
		poll(NULL, 0, POLL_MS);
	VEC_EACH(job, &runner->jobs)
		munmap(job->outcome, sizeof(*job->outcome));
	vec_free(&runner->jobs);
	map_free(&runner->repeats);
	free(runner);
}

const struct sink_ops hook_sink = { open_runner, close_runner, announce, reap_jobs };
