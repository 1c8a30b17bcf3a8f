#include "pmu/access.h"

#include "base/file.h"
#include "base/probe.h"
#include "base/proc.h"
#include "pmu/pmu.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#define WITHOUT " --simulate works without."
#define FILTER_HINT                                                                    \
	"Allow perf_event_open in the seccomp filter: for Docker, --cap-add PERFMON; " \
	"for systemd, SystemCallFilter=perf_event_open." WITHOUT

int access_open(struct perf_event_attr *attr, pid_t tid, int cpu, int leader)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, tid, cpu, leader, PERF_FLAG_FD_CLOEXEC);
}

long access_setting(const char *name, long otherwise)
{
	char text[32];
	if (!file_read_into(text, sizeof(text), "/proc/sys/%s", name))
		return otherwise;
	return strtol(text, NULL, 10);
}

bool access_has_watchdog(void)
{
	return access_setting("kernel/nmi_watchdog", 0);
}

bool access_is_filtered(void)
{
	return proc_status_number(getpid(), "Seccomp", 10) == SECCOMP_MODE_FILTER;
}

// The kernel checks permission before it looks for the thread, and that costs next to nothing.
static int may_count_anything(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE, .exclude_kernel = true };
	return access_open(&attr, INT32_MAX, -1, -1) < 0 && errno == ESRCH;
}

struct error *access_check_survival(void)
{
	if (!access_is_filtered() || probe_in_child(may_count_anything) != PROBE_KILLED)
		return NULL;
	struct error *err = error_new("a seccomp filter kills whatever calls perf_event_open");
	err->code = EPERM;
	return error_hint(err, FILTER_HINT);
}

struct error *access_check_filter(void)
{
	// The kernel's own refusal is EACCES.
	if (!access_is_filtered() || may_count_anything() || errno == EACCES)
		return NULL;
	return error_hint(error_new("a filter refuses perf_event_open"), FILTER_HINT);
}

// The highest kernel.perf_event_paranoid at which anyone may open the event.
static long level_needed(const struct perf_event_attr *attr, pid_t tid)
{
	if (tid < 0 || pmu_counts_whole_core(attr->type, attr->config))
		return 0;
	return attr->exclude_kernel ? 2 : 1;
}

static struct error *explain_refusal(struct error *err, const struct perf_event_attr *attr,
				     pid_t tid)
{
	if (error_discard(access_check_filter()))
		return error_hint(err, FILTER_HINT);
	if (err->code == ENOSYS)
		return error_hint(err, "This kernel has no perf events." WITHOUT);
	long level = access_setting("kernel/perf_event_paranoid", 2);
	long needed = level_needed(attr, tid);
	bool is_barred = !may_count_anything();
	// The levels above 2 are Debian's and Ubuntu's, and most of those ignore CAP_PERFMON.
	const char *other_way = level > 2 ? "be root" : "have CAP_PERFMON";
	if (level > needed && (is_barred || needed < 2))
		return error_hint(
			err,
			"kernel.perf_event_paranoid is %ld. Run 'sudo sysctl kernel.perf_event_paranoid=%ld', or %s.%s",
			level, needed, other_way, needed == 2 ? WITHOUT : "");
	if (tid > 0)
		return error_hint(
			err,
			"Another user's process, or one that has changed its user, needs root or CAP_PERFMON.");
	return error_hint(
		err,
		"It takes root or CAP_PERFMON, and the consent of any security module, such as SELinux.");
}

struct error *access_explain(struct error *err, const struct perf_event_attr *attr, pid_t tid)
{
	switch (err->code) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return explain_refusal(err, attr, tid);
	case EMFILE:
		return error_hint(err, "Count fewer events, or raise the limit with 'ulimit -n'.");
	case ENOSPC:
		return error_hint(err, "The CPU has only a few breakpoints, usually four.");
	case EBUSY:
		return error_hint(err, "Another program has the PMU to itself.");
	default:
		return err;
	}
}
