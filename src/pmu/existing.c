#include "pmu/existing.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/proc.h"

#include <errno.h>

// START-END PERMISSIONS OFFSET DEVICE INODE PATH
static void report_mapping(pid_t pid, char *line, const struct sample_sink *sink)
{
	enum { RANGE, PERMISSIONS, OFFSET, DEVICE, INODE, FIELDS };
	char *fields[FIELDS], *end;
	line[strcspn(line, "\n")] = '\0';
	for (size_t i = 0; i < FIELDS; i++)
		if (!(fields[i] = strsep(&line, " ")))
			return;
	if (!strchr(fields[PERMISSIONS], 'x'))
		return;
	const char *path = line ? line + strspn(line, " ") : "";
	struct sampled_mapping mapping = { .pid = pid,
					   .start = strtoull(fields[RANGE], &end, 16),
					   .file_offset = strtoull(fields[OFFSET], NULL, 16),
					   .inode = strtoull(fields[INODE], NULL, 10),
					   .path = *path ? path : "//anon" };
	mapping.size = strtoull(end + 1, NULL, 16) - mapping.start;
	sink->on_mapping(sink->context, &mapping);
}

// False if this thread has ended, and so has none.
static bool report_mappings(pid_t pid, pid_t tid, const struct sample_sink *sink)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task/%d/maps", pid, tid), *line = NULL;
	AUTO(fclose) FILE *maps = fopen(path, "re");
	// CAP_PERFMON lets us sample any process, but on older kernels not read this.
	if (!maps && errno == EACCES)
		NOTICE_ONCE(
			"cannot read the mappings of process %d, so its functions will be unknown. Run as its user, or as root.",
			pid);
	bool has_any = false;
	for (size_t size = 0; maps && getline(&line, &size, maps) > 0; has_any = true)
		report_mapping(pid, line, sink);
	return has_any;
}

void existing_report(pid_t pid, const struct sample_sink *sink)
{
	AUTO_VEC u32_vec threads = proc_list("/proc/%d/task", pid);
	bool wants_mappings = sink->on_mapping;
	VEC_EACH(thread, &threads) {
		pid_t tid = (pid_t)*thread;
		struct proc_stat stat;
		if (!proc_read_stat(pid, tid, &stat))
			continue;
		if (tid != pid && sink->on_fork)
			sink->on_fork(sink->context, pid, pid, tid);
		if (sink->on_name)
			sink->on_name(sink->context, pid, tid, stat.name, false);
		wants_mappings = wants_mappings && !report_mappings(pid, tid, sink);
	}
}
