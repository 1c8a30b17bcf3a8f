#include "pmu/existing.h"

#include "base/notice.h"
#include "base/proc.h"
#include "binary/maps.h"

#include <errno.h>

// False if this thread has ended, and so has none.
static bool report_mappings(pid_t pid, pid_t tid, const struct sample_sink *sink)
{
	AUTO_MAPS maps_vec maps = maps_read(tid);
	// CAP_PERFMON lets us sample any process, but on older kernels not read this.
	if (!maps.count && errno == EACCES)
		NOTICE_ONCE(
			"cannot read the mappings of process %d, so its functions will be unknown. Run as its user, or as root.",
			pid);
	VEC_EACH(entry, &maps) {
		struct sampled_mapping mapping = { .pid = pid,
						   .start = entry->start,
						   .size = entry->end - entry->start,
						   .file_offset = entry->offset,
						   .inode = entry->inode,
						   .path = *entry->path ? entry->path : "//anon" };
		if (entry->is_code)
			sink->on_mapping(sink->context, &mapping);
	}
	return maps.count;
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
			sink->on_name(sink->context, pid, tid, false);
		wants_mappings = wants_mappings && !report_mappings(pid, tid, sink);
	}
}
