#include "counters/audit/metered.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

struct error *metered_start(const struct meter_request *request, struct metered *out)
{
	*out = (struct metered){ .name = request->command[0] };
	sigprocmask(SIG_SETMASK, NULL, &out->blocked);
	AUTO_FD int results = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	if (results < 0)
		return error_os(errno, "cannot start %s", out->name);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	int status;
	struct error *err = meter_start(request, &out->meter, &status);
	dup2(results, STDOUT_FILENO);
	return err;
}

struct error *metered_wait(struct metered *metered, int64_t timeout_ns, struct count_block *totals,
			   bool *has_ended)
{
	struct error *err = meter_wait(metered->meter, timeout_ns, has_ended);
	if (!err)
		err = meter_read(metered->meter, totals);
	if (err || !*has_ended)
		return err;
	if (meter_was_interrupted(metered->meter)) {
		err = error_new("the audit was interrupted");
		err->code = EINTR;
		return err;
	}
	int status = meter_wait_status(metered->meter);
	if (WIFSIGNALED(status))
		return error_new("%s was ended by a signal: %s", metered->name,
				 strsignal(WTERMSIG(status)));
	if (status)
		return error_new("%s exited with status %d", metered->name, WEXITSTATUS(status));
	return NULL;
}

void metered_end(struct metered *metered)
{
	meter_free(metered->meter);
	if (metered->name)
		sigprocmask(SIG_SETMASK, &metered->blocked, NULL);
}
