#include "base/proc.h"

#include "base/file.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <time.h>

// Splits at spaces, and reads each word as a number; 0 if it is not one.
static size_t parse_numbers(char *text, uint64_t *numbers, size_t most)
{
	size_t count = 0;
	for (char *word; count < most && (word = strsep(&text, " "));)
		numbers[count++] = strtoull(word, NULL, 10);
	return count;
}

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *out)
{
	enum {
		PARENT = 1,
		MINOR_FAULTS = 7,
		MAJOR_FAULTS = 9,
		SYSTEM_TICKS = 12,
		START_TICKS = 19,
		CPU = 36,
		FIELDS
	};
	char text[1024];
	uint64_t fields[FIELDS];
	if (!file_read_into(text, sizeof(text), "/proc/%d/task/%d/stat", pid, tid))
		return false;
	// The name may itself hold spaces and brackets.
	char *open = strchr(text, '('), *close = strrchr(text, ')');
	if (!open || !close || close < open || !close[1] ||
	    parse_numbers(close + 2, fields, FIELDS) < FIELDS)
		return false;
	int64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
	*out = (struct proc_stat){
		.state = close[2],
		.parent = (pid_t)fields[PARENT],
		.cpu = (int)fields[CPU],
		.minor_faults = fields[MINOR_FAULTS],
		.major_faults = fields[MAJOR_FAULTS],
		.system_ns = (int64_t)fields[SYSTEM_TICKS] * tick_ns,
		.start_ns = (int64_t)fields[START_TICKS] * tick_ns,
	};
	memcpy(out->name, open + 1, MIN((size_t)(close - open - 1), sizeof(out->name) - 1));
	return true;
}

bool proc_is_alive(pid_t pid, pid_t tid)
{
	struct proc_stat stat;
	return proc_read_stat(pid, tid, &stat) && stat.state != 'Z' && stat.state != 'X';
}

bool proc_descends_from(pid_t pid, pid_t ancestor)
{
	struct proc_stat stat;
	while (pid > 0 && pid != ancestor && proc_read_stat(pid, pid, &stat))
		pid = stat.parent;
	return pid == ancestor;
}

char *proc_status_text(pid_t tid, const char *name)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", tid), *line = NULL;
	AUTO(fclose) FILE *status = fopen(path, "re");
	size_t length = strlen(name);
	for (size_t size = 0; status && getline(&line, &size, status) > 0;)
		if (strncmp(line, name, length) == 0 && line[length] == ':')
			return xstrdup(line + length + 1);
	return NULL;
}

uint64_t proc_status_number(pid_t tid, const char *name, int base)
{
	AUTO_FREE char *text = proc_status_text(tid, name);
	return text ? strtoull(text, NULL, base) : 0;
}

u32_vec proc_list(const char *path_format, ...)
{
	char path[64];
	FORMAT_INTO(path, path_format);
	u32_vec numbers = { 0 };
	DIR *folder = opendir(path);
	if (!folder)
		return numbers;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			vec_push(&numbers, strtoul(entry->d_name, NULL, 10));
	closedir(folder);
	return numbers;
}

int64_t proc_cpu_ns(pid_t pid)
{
	clockid_t clock;
	struct timespec used;
	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) < 0)
		return -1;
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

void proc_close_descriptors(int first, int kept, int also_kept)
{
	AUTO_VEC u32_vec fds = proc_list("/proc/self/fd");
	VEC_EACH(fd, &fds)
		if ((int)*fd >= first && (int)*fd != kept && (int)*fd != also_kept)
			close((int)*fd);
}

int proc_open_schedule(pid_t pid, pid_t tid)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/task/%d/schedstat", pid, tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

bool proc_reread_schedule(int fd, struct proc_schedule *out)
{
	char text[96] = "";
	uint64_t fields[3];
	if (pread(fd, text, sizeof(text) - 1, 0) <= 0 ||
	    parse_numbers(text, fields, LENGTH(fields)) < LENGTH(fields))
		return false;
	*out = (struct proc_schedule){ (int64_t)fields[0], (int64_t)fields[1], fields[2] };
	return true;
}

bool proc_read_schedule(pid_t pid, pid_t tid, struct proc_schedule *out)
{
	AUTO_FD int fd = proc_open_schedule(pid, tid);
	return fd >= 0 && proc_reread_schedule(fd, out);
}

// A seccomp filter may refuse process_vm_readv, or kill its caller.
int proc_open_memory(pid_t tid)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	return open(path, O_RDONLY | O_CLOEXEC);
}

pid_t proc_innermost_id(pid_t tid)
{
	AUTO_FREE char *ids = proc_status_text(tid, "NSpid");
	const char *last = ids ? strrchr(ids, '\t') ?: ids : NULL;
	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

size_t proc_read_memory(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	AUTO_FD int fd = proc_open_memory(tid);
	ssize_t got = fd < 0 ? -1 : pread(fd, buffer, size, (off_t)address);
	return MAX(got, 0);
}
