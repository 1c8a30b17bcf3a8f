// Facts about other processes, from /proc. None of these disturbs the process.
#pragma once
#include "base/vec.h"

struct proc_stat {
	char name[16];
	char state; // As ps shows it.
	pid_t parent;
	int cpu; // The one that it last ran on.
	uint64_t minor_faults, major_faults;
	int64_t system_ns, start_ns; // In whole clock ticks. The second is on CLOCK_BOOTTIME.
};

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *out);
bool proc_is_alive(pid_t pid, pid_t tid);	    // A zombie is not.
bool proc_descends_from(pid_t pid, pid_t ancestor); // A process descends from itself.
// What follows "NAME:" in the thread's status. The result is the caller's, or NULL.
char *proc_status_text(pid_t tid, const char *name);
uint64_t proc_status_number(pid_t tid, const char *name, int base); // 0 if it is not there.
// The numbered entries of a folder, such as a process's threads. The result is the caller's.
u32_vec proc_list(const char *path_format, ...) PRINTF(1);

// All that a process's threads have used, or -1 if it has gone. It needs no permission.
int64_t proc_cpu_ns(pid_t pid);
// Closes every descriptor of ours but these two, of which either may be -1, from `first` up.
void proc_close_descriptors(int first, int kept, int also_kept);

struct proc_schedule {
	int64_t run_ns, wait_ns; // A wait is added only when it ends.
	uint64_t turns;
};

bool proc_read_schedule(pid_t pid, pid_t tid, struct proc_schedule *out);
// The same in two steps, for reading again and again. The descriptor is the caller's, or -1.
int proc_open_schedule(pid_t pid, pid_t tid);
bool proc_reread_schedule(int fd, struct proc_schedule *out);
pid_t proc_innermost_id(pid_t tid); // As the thread's own PID namespace knows it, or 0.
int proc_open_memory(pid_t tid);    // To read. The descriptor is the caller's, or -1.
// How many bytes of another process's memory could be read.
size_t proc_read_memory(pid_t tid, uint64_t address, void *buffer, size_t size);
